package sandbox

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/provider"
	"github.com/muster/muster/internal/provider/providertest"
)

// otherComputer is set in the environment of a run that onAnotherComputer makes.
const otherComputer = "MUSTER_TEST_COMPUTER"

// onAnotherComputer runs the test again in user and mount namespaces that the script has set up,
// and reports whether this is that run.
func onAnotherComputer(t *testing.T, script string) bool {
	if os.Getenv(otherComputer) != "" {
		return true
	}
	t.Parallel()
	open(t, t.TempDir())
	self := must(os.Open("/proc/self/exe"))(t)
	defer self.Close()
	cmd := exec.Command("sh", "-ec", script+"\nexec /proc/self/fd/3 -test.run=^"+t.Name()+"$")
	cmd.Env, cmd.ExtraFiles, cmd.SysProcAttr = append(os.Environ(), otherComputer+"=1"), []*os.File{self}, namespaces()
	cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}

func TestComputerWithMountsAndCloudInit(t *testing.T) {
	if !onAnotherComputer(t, `
		mount -t tmpfs none /var
		mkdir -p /var/lib/cloud/instance /var/lib/dpkg /var/lib/share '/var/lib/a,b:c d' /var/log/nginx
		cd /var; echo text | tee lib/file 'lib/a,b:c d/file' lib/dpkg/lock-frontend lib/dpkg/status log/nginx/access.log
		mount -t tmpfs none lib/share; touch lib/share/remote
		mount --bind lib/file /etc/profile`) {
		return
	}
	check(t, Check())
	b := launch(t, newStack(t, ""))
	b.expect("cd /var; find . | sort | tr '\\n' ' '; cat lib/file lib/a*/file /etc/profile",
		". ./lib ./lib/a,b:c d ./lib/a,b:c d/file ./lib/dpkg ./lib/dpkg/status ./lib/file ./log ./log/nginx ./tmp text\ntext\ntext")
	b.run("echo new >/var/lib/new; echo new >/var/lib/dpkg/status; if echo new >/var/lib/file; then false; fi")
	launchImage(t, b.bake()).expect("cat /var/lib/new /var/lib/dpkg/status", "new\nnew")
}

func TestComputerThatAllowsNoNamespaces(t *testing.T) {
	// The limit belongs to the test's own user namespace.
	if onAnotherComputer(t, "echo 0 >/proc/sys/user/max_user_namespaces") {
		expectRefusal(t, newStack(t, ""), "user.max_user_namespaces")
	}
}

func TestContainerThatMasksProc(t *testing.T) {
	if onAnotherComputer(t, "mount --bind /dev/null /proc/cmdline") {
		expectRefusal(t, newStack(t, ""), "--privileged")
	}
}

func expectRefusal(t *testing.T, s *providertest.Stack, cure string) {
	_, err := s.Launcher().Create(t.Context(), s.Order(2))
	if hint := fault.Hint(err); provider.ClassOf(err) != provider.Permanent || !strings.Contains(hint, cure) || !strings.Contains(hint, "qemu") {
		t.Errorf("%v (%s)", err, hint)
	}
	if hint := fault.Hint(Check()); !strings.Contains(hint, cure) {
		t.Errorf("Check gives the hint %q", hint)
	}
	if left := s.Resources(); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}
