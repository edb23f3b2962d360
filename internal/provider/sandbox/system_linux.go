package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/provider/local"
)

const otherwise = "use the qemu provider, or machines that exist already, under `hosts`"

func checkSystem() error {
	var system unix.Utsname
	if err := unix.Uname(&system); err != nil {
		return err
	}
	release := unix.ByteSliceToString(system.Release[:])
	var major, minor int
	if _, err := fmt.Sscanf(release, "%d.%d", &major, &minor); err == nil && (major < 5 || major == 5 && minor < 12) {
		return fault.WithHint(fmt.Errorf("a sandbox needs Linux 5.12 or later, and this is %s", release), otherwise)
	}
	return nil
}

// Check says whether this computer allows sandboxes, without making one.
func Check() error {
	if err := checkSystem(); err != nil {
		return err
	}
	cmd, err := local.Self(trialRole)
	if err != nil {
		return err
	}
	cmd.SysProcAttr = namespaces()
	if err := cmd.Run(); err != nil {
		return explainRefusal(err)
	}
	return nil
}

func tryNamespaces([]string) int {
	if os.Getpid() != 1 || mount("none", "/", "", unix.MS_REC|unix.MS_PRIVATE, "") != nil ||
		mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "") != nil {
		return 1
	}
	return 0
}

// holdsOverlays reports whether dir's file system can be the writable layer of an overlay.
func holdsOverlays(dir string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(dir, &fs) == nil && !slices.Contains([]uint32{
		unix.OVERLAYFS_SUPER_MAGIC, unix.NFS_SUPER_MAGIC, unix.ECRYPTFS_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC,
		unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.V9FS_MAGIC, unix.AFS_SUPER_MAGIC, unix.CEPH_SUPER_MAGIC,
	}, uint32(fs.Type))
}

// homes lists what may be meant by the user's home.
func homes() []string {
	dirs := []string{os.Getenv("HOME")}
	if current, err := user.Current(); err == nil {
		dirs = append(dirs, current.HomeDir)
	}
	if caller := os.Getenv("SUDO_USER"); caller != "" {
		if account, err := user.Lookup(caller); err == nil {
			dirs = append(dirs, account.HomeDir)
		}
	}
	return dirs
}

func setting(name string) string {
	value, _ := os.ReadFile("/proc/sys/" + strings.ReplaceAll(name, ".", "/"))
	return strings.TrimSpace(string(value))
}

// explainRefusal says which of the usual guards kept the sandbox from its namespaces.
func explainRefusal(err error) error {
	why, cure := "a container or a security policy forbids it", "start the container with --privileged"
	switch {
	case errors.Is(err, syscall.ENOSPC):
		why, cure = "the limit on namespaces is zero or used up", "raise the sysctl user.max_user_namespaces"
	case os.Geteuid() == 0:
	case setting("kernel.unprivileged_userns_clone") == "0":
		why, cure = "they are switched off for ordinary users", "run muster as root, or `sudo sysctl kernel.unprivileged_userns_clone=1`"
	case setting("kernel.apparmor_restrict_unprivileged_userns") == "1":
		why, cure = "AppArmor keeps them from ordinary users", "run muster as root, or `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
	}
	return fault.WithHint(fmt.Errorf("cannot make the namespaces of a sandbox: %s (%w)", why, err), cure+"; or "+otherwise)
}

// namespaces makes the caller root. Real root keeps every other user too, so that packages can be
// installed, but loses its power over the kernel, the clock and the network.
func namespaces() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC,
		Setsid:      true,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	if hasAllUsers() {
		attr.UidMappings, attr.GidMappings, attr.GidMappingsEnableSetgroups = ownIDs("uid_map"), ownIDs("gid_map"), true
	}
	return attr
}

// hasAllUsers holds for real root, outside the sandbox and in it.
func hasAllUsers() bool {
	setgroups, _ := os.ReadFile("/proc/self/setgroups")
	return os.Geteuid() == 0 && strings.HasPrefix(string(setgroups), "allow")
}

// ownIDs maps each id that this process has to itself.
func ownIDs(file string) []syscall.SysProcIDMap {
	text, _ := os.ReadFile("/proc/self/" + file)
	var ranges []syscall.SysProcIDMap
	for line := range strings.Lines(string(text)) {
		var inside, outside, size int64
		if _, err := fmt.Sscan(line, &inside, &outside, &size); err == nil {
			ranges = append(ranges, syscall.SysProcIDMap{ContainerID: int(inside), HostID: int(inside), Size: int(min(size, 1<<31-1))})
		}
	}
	return ranges
}
