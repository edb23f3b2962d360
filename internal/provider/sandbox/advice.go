package sandbox

import (
	"os"
	"regexp"
	"sync"
)

// limit is something that a sandbox cannot do, known by what programs print when they run into it.
type limit struct {
	sign *regexp.Regexp
	// rootless limits hold only when muster was not started by root.
	rootless bool
	hint     string
}

const needsRoot = "; run muster as root, or use the qemu provider"

var limits = sync.OnceValue(func() []limit {
	sign := func(pattern string) *regexp.Regexp { return regexp.MustCompile("(?im)" + pattern) }
	return []limit{
		{sign(`not been booted with systemd|Failed to connect to (system scope )?bus|systemctl: (command )?not found|Could not find the requested service`), false,
			"a sandbox has no systemd: start the program itself in the background, or use the qemu provider"},
		{sign(`Address already in use`), false,
			"sandboxes share this computer's network: listen on the sandbox's own address, ${{ host.address }}, or on another port"},
		{sign(`(bind|listen).*Permission denied`), false,
			"a sandbox cannot listen on ports below 1024: take a higher one, or use the qemu provider"},
		{sign(`RTNETLINK answers: Operation not permitted|^(iptables|nft|modprobe|sysctl|swapon|mknod|mount)\b.*(denied|not permitted|read-only|not found|must be root)|/(proc/sys|sys)/.*Read-only`), false,
			"a sandbox shares this computer's kernel and network, and may not change them: use the qemu provider"},
		{sign(`^(E|W): .*(setgroups|seteuid|setegid|Permission denied|lock|dpkg)|^dpkg(-deb)?: error|cpio: chown|rpm.*(lock|Permission denied)|failed to commit transaction`), true,
			"a sandbox that an ordinary user started cannot install packages" + needsRoot},
		{sign(`(chown|chgrp|ownership|setuid|setgid|set groups|setgroups|user id|group id).*(Invalid argument|not permitted)|sandbox has no other user`), true,
			"a sandbox that an ordinary user started has no user but root" + needsRoot},
		{sign(`/(usr|opt|var|lib|s?bin)/.*(Permission denied|Operation not permitted|Value too large)`), true,
			"a sandbox that an ordinary user started cannot edit this computer's files outside /etc in place: delete the file and write it anew" + needsRoot},
	}
})

// Advise knows the ways in which a sandbox is less than a real machine.
func (Provider) Advise(output string) string { return advise(output, os.Geteuid() != 0) }

func advise(output string, rootless bool) string {
	for _, limit := range limits() {
		if (rootless || !limit.rootless) && limit.sign.MatchString(output) {
			return limit.hint
		}
	}
	return ""
}
