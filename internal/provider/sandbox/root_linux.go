package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/uuid"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/provider/local"
)

// The sandbox's files are overlays of these trees, topmost first: the disk, the base, the mask and
// this computer. The names are relative to the machine's folder, and each tree is laid out like /.
const (
	// diskDir holds all that the sandbox has changed, and is what an image is made of.
	diskDir = "disk"
	workDir = "work"
	// stageDir is a tmpfs, so the base and the mask are made anew at each boot and need no deleting.
	stageDir = "stage"
	baseDir  = stageDir + "/base"
	maskDir  = stageDir + "/mask"
	rootDir  = stageDir + "/root"
)

// refusal is the failure of a mount that works wherever namespaces are allowed at all.
type refusal struct{ error }

func mount(source, target, kind string, flags uintptr, options string) error {
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		return fmt.Errorf("mounting %s on %s: %w", source, strings.TrimPrefix(target, rootDir), err)
	}
	return nil
}

func bindReadOnly(source, target string) error {
	if err := mount(source, target, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
		return err
	}
	if err := unix.MountSetattr(unix.AT_FDCWD, target, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return fmt.Errorf("making %s read-only: %w", source, err)
	}
	return nil
}

// enterRoot builds the sandbox's files, and lets go of this computer's.
func enterRoot(b boot) error {
	if err := mount("none", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return refusal{err}
	}
	if err := prepareDisk(b); err != nil {
		return err
	}
	if err := mount("tmpfs", stageDir, "tmpfs", 0, "mode=755"); err != nil {
		return refusal{err}
	}
	view, err := buildView(b)
	if err != nil {
		return err
	}
	if err := view.mount(); err != nil {
		return err
	}
	for _, step := range []func() error{mountRun, mountDev, mountProc, mountSys, pivot} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func prepareDisk(b boot) error {
	// A volatile overlay refuses a work folder that was used before.
	err := errors.Join(local.RemoveTree(workDir), os.MkdirAll(stageDir, 0o755))
	if b.First {
		err = errors.Join(err, local.RemoveTree(diskDir), os.Mkdir(diskDir, 0o755))
	}
	if err == nil && b.First && b.Image != "" {
		if err = unpackImage(b.Image, diskDir, hasAllUsers()); err != nil {
			return fmt.Errorf("unpacking %s: %w", b.Image, err)
		}
	}
	return err
}

// makeMountPoint makes a folder on the disk. A link that an image put in its way would lead out
// of the sandbox, as this computer's files are still in reach.
func makeMountPoint(path string) error {
	if path == "/" {
		return nil
	}
	if err := makeMountPoint(filepath.Dir(path)); err != nil {
		return err
	}
	info, err := os.Lstat(diskDir + path)
	if err != nil {
		return os.Mkdir(diskDir+path, 0o755)
	}
	if !info.IsDir() {
		return fmt.Errorf("%s is a folder on this computer, but not in the sandbox's image", path)
	}
	return nil
}

func mountOverlay(path, target string, lower ...string) error {
	work := workDir + "/" + filepath.Base(target)
	if err := errors.Join(makeMountPoint(path), os.MkdirAll(work, 0o700), os.MkdirAll(target, 0o755)); err != nil {
		return err
	}
	escape := strings.NewReplacer(`\`, `\\`, `,`, `\,`, `:`, `\:`).Replace
	for i := range lower {
		lower[i] = escape(lower[i])
	}
	// Without volatile, the end of each sandbox would wait for this computer's whole disk to be synced.
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,userxattr,volatile,index=off,xino=off", strings.Join(lower, ":"), escape(diskDir+path), work)
	if err := unix.Mount("overlay", target, "overlay", 0, options); err != nil {
		return fmt.Errorf("mounting an overlay for %s: %w", path, err)
	}
	return nil
}

// mount puts the layers together. One overlay of / itself cannot be had without real root.
func (v *view) mount() error {
	for _, path := range []string{"/dev", "/proc", "/run", "/sys"} {
		if err := makeMountPoint(path); err != nil {
			return err
		}
	}
	// The root comes last, as the kernel complains of a writable layer inside one that is in use.
	staged := map[string]string{}
	for i, path := range v.layers {
		target := fmt.Sprintf("%s/%d", stageDir, i)
		err := errors.Join(os.MkdirAll(maskDir+path, 0o755), mountOverlay(path, target, baseDir+path, maskDir+path, path))
		switch {
		case err == nil:
			staged[path] = target
		case filepath.Dir(path) == "/":
			return err
		default:
			console("left out: %v", err)
		}
	}
	if err := mountOverlay("/", rootDir, baseDir); err != nil {
		return err
	}
	for path, target := range staged {
		if err := mount(target, rootDir+path, "", unix.MS_MOVE, ""); err != nil {
			return err
		}
	}
	for _, path := range v.files {
		if _, err := os.Lstat(diskDir + path); !errors.Is(err, os.ErrNotExist) {
			continue
		}
		if err := bindReadOnly(path, rootDir+path); err != nil {
			console("left out: %v", err)
		}
	}
	return nil
}

func mountRun() error {
	const run = rootDir + "/run"
	if err := mount("tmpfs", run, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755"); err != nil {
		return err
	}
	return errors.Join(os.Mkdir(run+"/muster", 0o755), os.Mkdir(run+"/lock", 0o755), unix.Chmod(run+"/lock", 0o1777))
}

func mountDev() error {
	const dev = rootDir + "/dev"
	if err := mount("tmpfs", dev, "tmpfs", unix.MS_NOSUID, "mode=755"); err != nil {
		return err
	}
	var errs []error
	for _, device := range []string{"/null", "/zero", "/full", "/random", "/urandom", "/tty"} {
		// Read-only stops chmod from reaching this computer's device, and does not stop writing.
		errs = append(errs, os.WriteFile(dev+device, nil, 0o666), bindReadOnly("/dev"+device, dev+device))
	}
	for link, target := range map[string]string{
		"/fd": "/proc/self/fd", "/stdin": "/proc/self/fd/0", "/stdout": "/proc/self/fd/1", "/stderr": "/proc/self/fd/2", "/ptmx": "pts/ptmx",
	} {
		errs = append(errs, os.Symlink(target, dev+link))
	}
	return errors.Join(errors.Join(errs...), os.Mkdir(dev+"/shm", 0o755), unix.Chmod(dev+"/shm", 0o1777), os.Mkdir(dev+"/pts", 0o755),
		mount("devpts", dev+"/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0620"))
}

func mountProc() error {
	const proc = rootDir + "/proc"
	if err := mount("proc", proc, "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return refusal{err}
	}
	// Through these, real root would change the kernel for the whole computer.
	for _, path := range []string{"/sys", "/sysrq-trigger", "/irq", "/bus", "/fs", "/acpi", "/scsi"} {
		if err := bindReadOnly(proc+path, proc+path); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	const bootID = stageDir + "/boot_id"
	if err := os.WriteFile(bootID, []byte(uuid.NewString()+"\n"), 0o444); err != nil {
		return err
	}
	return bindReadOnly(bootID, proc+"/sys/kernel/random/boot_id")
}

func mountSys() error {
	const sys = rootDir + "/sys"
	if err := bindReadOnly("/sys", sys); err != nil {
		return err
	}
	// These would tell of this computer's services, and of the cloud that it runs in.
	for _, path := range []string{"/fs/cgroup", "/fs/selinux", "/devices/virtual/dmi", "/firmware", "/hypervisor"} {
		if err := mount("tmpfs", sys+path, "tmpfs", unix.MS_RDONLY, "mode=755"); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return nil
}

func pivot() error {
	if err := os.Chdir(rootDir); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return refusal{fmt.Errorf("pivot_root: %w", err)}
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("leaving this computer's files: %w", err)
	}
	return os.Chdir("/")
}
