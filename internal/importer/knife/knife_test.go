package knife

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/internal/fault"
)

// newHome gives the test a home folder with these files, and works in it.
func newHome(t testing.TB, files map[string]string) string {
	home := t.TempDir()
	for _, name := range []string{"KNIFE_HOME", "CHEF_PROFILE", "CHEF_LICENSE"} {
		t.Setenv(name, "")
	}
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	for name, text := range files {
		path := filepath.Join(home, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return home
}

func convert(t *testing.T, line string) (string, string) {
	t.Helper()
	text, notes, err := Convert(strings.Fields("knife ec2 server create " + line))
	if err != nil {
		t.Fatal(err)
	}
	return string(text), strings.Join(notes, "\n")
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

const usualLine = "--image ami-0123456789abcdef0 -f m5.large -g sg-1,sg-2 --subnet subnet-1 -Z us-west-2a --region us-west-2 -S deploy -N web1 " +
	"--tags Name=web-one,Rack=7 -U ubuntu --sudo -i ~/.ssh/deploy.pem -E production -r role[base],recipe[nginx] -a private_ip_address"

func TestUsualLine(t *testing.T) {
	t.Chdir(newHome(t, nil))
	text, notes := convert(t, usualLine)
	want := `vars:
  chef_server:
groups:
  web1:
    ec2:
      region: us-west-2
      image: ami-0123456789abcdef0
      type: m5.large
      zone: us-west-2a
      subnet: subnet-1
      security_groups: [sg-1, sg-2]
      address: private
      key_pair: deploy
      tags:
        Name: web-one
        Rack: "7"
    ssh:
      user: ubuntu
      key: ~/.ssh/deploy.pem
    steps:
      - chef:
          server: ${{ vars.chef_server }}
          node_name: web1
          run_list: ["role[base]", "recipe[nginx]"]
          environment: production
        sudo: true
`
	if text != want {
		t.Errorf("got:\n%s", text)
	}
	wantIn(t, notes, "--var chef_server=", "license: accept")
}

func TestOlderAndJoinedFlags(t *testing.T) {
	t.Chdir(newHome(t, map[string]string{"hint.json": "\ufeff{\"a\": [1, null]}\r\n"}))
	text, notes := convert(t, `-Iami-1 --flavor=t3.micro -x root --identity-file k -T blue,Team=a -Z eu-west-1b -N app-%s --spot-price 0.05 --ebs-size 30 `+
		`--ephemeral /dev/sdb -P hunter2 --secret hunter3 -K hunter4 --no-host-key-verify -VV -j {"port":80,"on":"${{x}}","e":{}} --hint h=hint.json -W 90`)
	wantIn(t, text, "region: eu-west-1\n", "image: ami-1", "type: t3.micro", "user: root", "key: k", "Team: a", "tags: [blue]", "node_name: app-${{ host.id }}",
		`max_price: "0.05"`, "- size: 30", "ephemeral: ephemeral0", "password: ${{ secrets.SSH_PASSWORD }}", "port: 80", `"on": $${{x}}`, "e: {}", "a: [1, null]", "timeout: 90s")
	wantIn(t, notes, "--aws-secret-access-key is left out", "DATA_BAG_SECRET")
	if strings.Contains(text+notes, "hunter") {
		t.Errorf("a secret is in:\n%s\n%s", text, notes)
	}
}

func TestChefFilesFillTheGaps(t *testing.T) {
	home := newHome(t, map[string]string{
		".chef/credentials":  "[default]\nchef_server_url = 'https://one.example.com'\n[two]\nchef_server_url = 'https://two.example.com'\n[two.knife]\nx = 1\n",
		"repo/.chef/org.pem": "key",
		"repo/.chef/knife.rb": "\ufeffcurrent_dir = File.dirname(__FILE__)\r\nnode_name  'ann' # me\r\nclient_key \"#{current_dir}/ann.pem\"\r\nvalidation_key 'org.pem'\r\n" +
			"chef_server_url \"https://repo.example.com\"\r\nknife[:flavor] = 'm5.large'\r\nknife[:image] = 'ami-1'\r\nknife[:region] = ENV['R']\r\nknife[:security_group_ids] = %w(sg-1 sg-2)",
	})
	t.Chdir(home)
	text, _ := convert(t, "--profile two")
	wantIn(t, text, "server: https://two.example.com", "profile: two", "image: ${{ vars.image }}")

	t.Chdir(filepath.Join(home, "repo"))
	text, notes := convert(t, "-I ami-2")
	wantIn(t, text, "server: https://repo.example.com", "user: ann", "/ann.pem", "validator_name: chef-validator", "type: m5.large", "image: ami-2", "[sg-1, sg-2]")
	wantIn(t, notes, "knife.rb:8:1: region is worked out by Ruby")
}

func TestRefusals(t *testing.T) {
	t.Chdir(newHome(t, nil))
	for line, want := range map[string]string{
		"ec2 server list":                                    "only knife ec2 server create",
		"ec2 server create --sudo yes":                       "only knife ec2 server create",
		"ec2 server create --fqdn a --primary-eni e":         "\"--fqdn\" cannot be carried over\nthe flag \"--primary-eni\" cannot be carried over: muster does not",
		"ec2 server create --flavour x":                      `did you mean "--flavor"`,
		"ec2 server create -f --sudo":                        "-f needs a value",
		"ec2 server create -t mine.erb":                      `--bootstrap-template "mine.erb"`,
		"ec2 server create --spot-request-type persistent":   `--spot-request-type "persistent"`,
		"ec2 server create -j [1]":                           "not a JSON object",
		"ec2 server create --aws-tag x":                      "takes KEY=VALUE",
		"ec2 server create --ebs-size big":                   "size takes a whole number",
		"ec2 server create --policy-name p -r x -a hostname": `"hostname" cannot be carried over`,
	} {
		_, _, err := Convert(strings.Fields(line))
		if _, usage := errors.AsType[*fault.UsageError](err); !usage || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func FuzzConvert(f *testing.F) {
	newHome(f, nil)
	f.Add(usualLine + ` -j {"a":[1]}`)
	f.Fuzz(func(t *testing.T, line string) {
		// A path in the line would make the test read a file that is not its own.
		text, _, err := Convert(strings.Fields("ec2 server create " + strings.ReplaceAll(line, "/", "_")))
		if _, usage := errors.AsType[*fault.UsageError](err); usage == (text != nil) {
			t.Fatalf("got %q and %v", text, err)
		}
	})
}
