package gce_test

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/provider"
	"github.com/muster/muster/internal/provider/gce/gcetest"
	"github.com/muster/muster/internal/provider/providertest"
)

func (r rig) output(t *testing.T, machine provider.Resource, command string) string {
	t.Helper()
	client := r.Login(machine)
	defer client.Close()
	out, err := providertest.Output(client, command)
	if err != nil {
		t.Fatalf("%s: %v: %s", command, err, out)
	}
	return out
}

func TestProjectKeysStayOut(t *testing.T) {
	r := newRig(t, gcetest.Options{})
	if got := r.output(t, r.Launch(), "ls /home"); got != "muster" {
		t.Errorf("the users are %q", got)
	}
}

func TestOSLoginKeysExpireAreRenewedAndGo(t *testing.T) {
	r := newRig(t, gcetest.Options{OSLogin: true})
	r.Request.Expires = time.Now().Add(time.Hour)
	machine := r.Launch()
	keys := r.fake.LoginKeys()
	if len(keys) != 1 || time.UnixMicro(keys[0].ExpirationTimeUsec).Sub(r.Request.Expires).Round(time.Minute) != time.Hour {
		t.Fatalf("the profile has %+v", keys)
	}
	r.fake.ExpireLoginKeys()
	for range 2 {
		if err := r.gce.Refresh(t.Context(), r.Request); err != nil {
			t.Fatal(err)
		}
	}
	if got := r.output(t, machine, "id -un"); got != gcetest.OSLoginUser || r.count("oslogin.importSshPublicKey") != 2 {
		t.Errorf("logged in as %s, after %q", got, r.fake.Calls())
	}
	r.TearDown()
	if left := r.fake.Left(); len(left) > 0 {
		t.Errorf("left: %q", left)
	}
}

func TestAKeyThatTheUserAddedStays(t *testing.T) {
	r := newRig(t, gcetest.Options{RecordsOnly: true, OSLogin: true})
	r.fake.AddLoginKey(r.Request.PublicKeys[0] + " ana@laptop")
	r.Launch()
	r.TearDown()
	if keys := r.fake.LoginKeys(); len(keys) != 1 || keys[0].ExpirationTimeUsec != 0 || r.count("oslogin.importSshPublicKey") > 0 {
		t.Errorf("the profile has %+v", keys)
	}
}

func TestOSLoginRefusals(t *testing.T) {
	r := newRig(t, gcetest.Options{RecordsOnly: true, OSLogin: true})
	prepare := func() error {
		_, err := r.gce.Prepare(t.Context(), r.Request)
		return err
	}
	r.fake.Refuse("projects.get", 1, forbidden("compute.projects.get"))
	wantError(t, prepare(), provider.Permanent, "os_login")

	r.fake.AddLoginKey(strings.Repeat("x", 32<<10))
	wantError(t, prepare(), provider.Permanent, "32 KiB", "gcloud compute os-login ssh-keys remove")

	r.settings.OSLogin = new(false)
	r.Launch()
	if text, _ := r.fake.Instances()[0].Metadata.MarshalJSON(); !bytes.Contains(text, []byte(`{"key":"enable-oslogin","value":"FALSE"}`)) {
		t.Errorf("the instance does not override its project: %s", text)
	}
}

func TestTunnel(t *testing.T) {
	r := newRig(t, records)
	r.settings.Address = "iap"
	machine := r.Launch()
	listener, err := net.Listen("tcp", machine.Address+":0")
	if err != nil {
		t.Skipf("this test needs all of 127.0.0.0/8 on loopback: %v", err)
	}
	defer listener.Close()
	port := listener.Addr().(*net.TCPAddr).Port
	sent := make([]byte, 5<<20) // more than the relay sends without acknowledgements
	_, _ = rand.Read(sent)
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = io.CopyN(conn, conn, int64(len(sent)))
			conn.Close()
		}
	}()

	r.fake.Refuse("iap.connect", 1, gcetest.Refusal{Status: 4047, Message: "Failed to lookup instance"})
	r.fake.Refuse("iap.connect", 1, gcetest.Refusal{Status: 4033, Message: "not authorized"})
	_, err = r.gce.Tunnel(t.Context(), machine, port)
	wantError(t, err, provider.Transient, "4047: Failed to lookup instance")
	_, err = r.gce.Tunnel(t.Context(), machine, port)
	wantError(t, err, provider.Permanent, "roles/iap.tunnelResourceAccessor")

	stream, err := r.gce.Tunnel(t.Context(), machine, port)
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Close()
	go func() { _, _ = stream.Write(sent) }()
	if echoed, err := io.ReadAll(stream); err != nil || !bytes.Equal(sent, echoed) {
		t.Errorf("%d of %d bytes came back: %v", len(echoed), len(sent), err)
	}

	listener.Close()
	_, err = r.gce.Tunnel(t.Context(), machine, port)
	wantError(t, err, provider.Transient, "4003", "35.235.240.0/20")
}
