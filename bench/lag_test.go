//go:build linux

package bench

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
)

const (
	stamp    = "date +%s.%N >"
	step     = stamp + "/tmp/step"
	theirWay = "cloud-init status --wait"
)

// slowBoots each have something happen first, and something later, with which the host is ready.
var slowBoots = []struct{ first, later string }{
	{"add_user admin; cloud_init_end", stamp + "/run/ready; start_sshd"},
	{"cloud_init_begin; add_user admin; start_sshd", "cloud_init_end; " + stamp + "/run/ready"},
	{"cloud_init_begin; start_sshd", "add_user admin; sleep 2; cloud_init_end; " + stamp + "/run/ready"},
}

// waiters gives each tool's usual way to wait for a host and run the step.
func (r *rig) waiters() map[string]string {
	ssh := "ssh -n " + sshOptions + " " + r.login()
	r.writeJSON("packer.json", object{
		"builders":     []object{{"type": "null", "ssh_host": r.host.Address, "ssh_username": "admin", "ssh_private_key_file": "id"}},
		"provisioners": []object{{"type": "shell", "inline": []string{theirWay, step}}},
	})
	r.writeJSON("main.tf.json", object{"resource": object{"terraform_data": object{"host": object{
		"connection":  object{"host": r.host.Address, "user": "admin", "private_key": `${file("id")}`, "agent": false},
		"provisioner": []object{{"remote-exec": object{"inline": []string{theirWay, step}}}},
	}}}})
	r.writeJSON("play.json", []object{{"hosts": "all", "gather_facts": false, "tasks": []object{{"wait_for_connection": object{}}, {"raw": theirWay + "; " + step}}}})
	return map[string]string{
		"muster":   "rm -f known_hosts; ./muster run -i id --known-hosts known_hosts " + r.login() + " -- '" + step + "'",
		"ssh-loop": "until " + ssh + " true; do sleep 1; done; " + ssh + " '" + theirWay + "; " + step + "'",
		"packer":   "packer build packer.json",
		"opentofu": "rm -f terraform.tfstate; tofu apply -auto-approve",
		"ansible":  "ansible-playbook -u admin -i " + r.host.Address + ", --ssh-common-args '" + sshOptions + "' play.json </dev/null",
	}
}

// BenchmarkLag measures from the host being ready to the first step starting.
func BenchmarkLag(b *testing.B) {
	r, f := newRig(b, "true"), figures{}
	random := rand.New(rand.NewPCG(1, 1))
	for b.Loop() {
		for _, boot := range slowBoots {
			for tool, script := range r.waiters() {
				if err := r.host.Reboot(); err != nil {
					b.Fatal(err)
				}
				// The pause varies, so that no tool's polling stays in step with it.
				r.host.MustExec(b, fmt.Sprintf("userdel -r admin 2>/dev/null || true; %s; (sleep %.2f; %s) &", boot.first, 2+random.Float64(), boot.later))
				r.shell(script)
				lag, err := strconv.ParseFloat(r.host.MustExec(b, `awk '{ t[NR] = $1 } END { print t[2] - t[1] }' /run/ready /tmp/step`), 64)
				if err != nil {
					b.Fatal(err)
				}
				f.add(tool+"-s", lag)
			}
		}
	}
	f.report(b)
}
