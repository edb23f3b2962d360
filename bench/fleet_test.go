//go:build linux

package bench

import (
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const (
	fleetSteps = 10
	fleetStep  = "echo >>/tmp/steps"
)

// counted runs a tool, and checks that it ran every step on every host once.
func (r *rig) counted(hosts int, script string) cost {
	r.Helper()
	r.host.MustExec(r, "rm -f /tmp/steps")
	took := r.shell(script)
	if ran := r.host.MustExec(r, "wc -l </tmp/steps"); ran != strconv.Itoa(hosts*fleetSteps) {
		r.Fatalf("%s ran %s steps", script, ran)
	}
	return took
}

func (r *rig) musterFleet(hosts int) cost {
	r.Helper()
	r.stack(asAdmin(addresses(hosts)), slices.Repeat([]object{{"run": fleetStep}}, fleetSteps)...)
	return r.counted(hosts, "exec ./muster up >log 2>&1")
}

func BenchmarkFleetOf50(b *testing.B) {
	const hosts = 50
	r, f := newRig(b, everywhere), figures{}
	ssh := "ssh -n " + sshOptions + ` -o ControlMaster=auto -o ControlPersist=60 -o ControlPath=%C "$1" `
	r.write("one-host", "set -e\n"+strings.Repeat(ssh+"'"+fleetStep+"'\n", fleetSteps)+ssh+"-O exit\n")
	r.write("logins", strings.Join(asAdmin(addresses(hosts)), "\n"))
	var targets, commands []object
	for _, address := range addresses(hosts) {
		targets = append(targets, object{"host": address, "port": 22})
	}
	for i := range fleetSteps {
		commands = append(commands, object{"name": strconv.Itoa(i), "script": fleetStep})
	}
	r.writeJSON("spot.yml", object{
		"user": "admin", "ssh_key": "id", "targets": object{"default": object{"hosts": targets}}, "tasks": []object{{"name": "bench", "commands": commands}},
	})
	for b.Loop() {
		muster := r.musterFleet(hosts).seconds
		openssh := r.counted(hosts, "xargs -n 1 -P 50 sh one-host <logins").seconds
		f.add("muster-s", muster)
		f.add("openssh-s", openssh)
		f.add("muster/openssh", muster/openssh)
		if _, err := exec.LookPath("spot"); err == nil {
			f.add("spot/openssh", r.counted(hosts, "spot -c 50").seconds/openssh)
		}
	}
	f.report(b)
}

func BenchmarkFleetOf2000(b *testing.B) {
	r, f := newRig(b, everywhere), figures{}
	for b.Loop() {
		small, large := r.musterFleet(200), r.musterFleet(2000)
		f.add("200-hosts-s", small.seconds)
		f.add("2000-hosts-s", large.seconds)
		f.add("2000/200", large.seconds/small.seconds)
		f.add("MiB", large.mebibytes)
	}
	f.report(b)
}

func BenchmarkWaitingFor2000(b *testing.B) {
	r, f := newRig(b, "true"), figures{}
	r.write("logins", strings.Join(asAdmin(addresses(2000)), "\n"))
	for b.Loop() {
		took := r.shell("./muster wait -i id --known-hosts known_hosts --timeout 20s $(cat logins) >log 2>&1 || [ $? = 3 ]")
		f.add("cores", took.cpuSeconds/took.seconds)
		f.add("MiB", took.mebibytes)
	}
	f.report(b)
}

// The jump host keeps sshd's default MaxStartups. The hosts behind it are another sshd, on another port.
func BenchmarkBehindOneJumpHost(b *testing.B) {
	r, f := newRig(b, "add_user admin /bin/sh; start_sshd; /usr/sbin/sshd -o ListenAddress=0.0.0.0:2222 -o MaxStartups=1000 -o PidFile=none"), figures{}
	r.write("logins", strings.Join(asAdmin(addresses(500)), ":2222\n")+":2222")
	for b.Loop() {
		f.add("500-hosts-s", r.shell("./muster run -i id --known-hosts known_hosts -J "+r.login()+" $(cat logins) -- true").seconds)
	}
	f.report(b)
}
