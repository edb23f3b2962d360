package bucket

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/testhost"
)

// front stands before a server, and fails as told.
type front struct {
	url string
	// loseReplies and refuse count down the writes to which that happens.
	loseReplies, refuse atomic.Int64
	forbid              atomic.Bool
}

func startServer(t *testing.T, program string, args func(port string) []string) *front {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	address := listener.Addr().String()
	must(t, listener.Close())
	_, port, _ := net.SplitHostPort(address)
	cmd := exec.Command(testhost.Tool(t, program), args(port)...)
	must(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if conn, err := net.Dial("tcp", address); err == nil {
			must(t, conn.Close())
			break
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}

	f, proxy := &front{}, httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	var one sync.Mutex // unlike the real services, these check a condition and write in two steps
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		one.Lock()
		defer one.Unlock()
		switch write := r.Method == http.MethodPut || r.Method == http.MethodPost; {
		case f.forbid.Load():
			w.WriteHeader(http.StatusForbidden)
		case write && f.refuse.Add(-1) >= 0:
			w.WriteHeader(http.StatusServiceUnavailable)
		case write && f.loseReplies.Add(-1) >= 0:
			proxy.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		default:
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	f.url = server.URL
	return f
}

func makeBucket(t *testing.T, method, url, body string) {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	must(t, err)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	if must(t, response.Body.Close()); response.StatusCode != http.StatusOK {
		t.Fatal(response.Status)
	}
}

func TestS3(t *testing.T) {
	f := startServer(t, "moto_server", func(port string) []string { return []string{"-H", "127.0.0.1", "-p", port} })
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL": f.url, "AWS_ENDPOINT_URL_S3": f.url, "AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy", "AWS_PROFILE": "",
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		t.Setenv(name, value)
	}
	makeBucket(t, http.MethodPut, f.url+"/team", "")
	testStore(t, f, "s3")
}

func TestGCS(t *testing.T) {
	f := startServer(t, "fake-gcs-server", func(port string) []string {
		return []string{"-scheme", "http", "-host", "127.0.0.1", "-port", port, "-backend", "memory"}
	})
	t.Setenv("STORAGE_EMULATOR_HOST", strings.TrimPrefix(f.url, "http://"))
	makeBucket(t, http.MethodPost, f.url+"/storage/v1/b", `{"name": "team"}`)
	testStore(t, f, "gs")
}

func testStore(t *testing.T, f *front, scheme string) {
	open := func(t *testing.T, place string) state.Store {
		s, err := Open(t.Context(), scheme+"://"+place)
		must(t, err)
		return s
	}
	t.Run("from one holder to the next", func(t *testing.T) {
		s, nested := open(t, "team/my shop"), open(t, "team/my shop/runs/")
		holds(t, s, "")
		first := lock(t, s, "ann", "")
		must(t, lock(t, nested, "ann", "").Append(t.Context(), []byte("apart\n")))
		must(t, first.Append(t.Context(), []byte("one\n")))
		must(t, first.Replace(t.Context(), []byte("two\n")))
		must(t, first.Append(t.Context(), []byte("three\n")))
		holds(t, s, "two\nthree\n")
		must(t, first.Release(t.Context()))
		must(t, lock(t, open(t, "team/my shop"), "bob", "two\nthree\n").Replace(t.Context(), nil))
		holds(t, s, "")
	})
	t.Run("racing holders", func(t *testing.T) {
		var racers sync.WaitGroup
		var inside atomic.Int64
		for i := range 3 {
			s := open(t, "team/race")
			racers.Go(func() {
				for done := 0; done < 3; {
					lease, journal, err := s.Lock(t.Context(), state.Holder{PID: i})
					if _, locked := errors.AsType[*state.LockedError](err); locked {
						continue
					} else if err != nil || inside.Add(1) != 1 {
						t.Errorf("Lock gave %v, with %d holders", err, inside.Load())
						return
					}
					err = lease.Append(t.Context(), fmt.Appendln(nil, len(journal)/2))
					inside.Add(-1)
					if err = errors.Join(err, lease.Release(context.Background())); err != nil {
						t.Error(err)
					}
					done++
				}
			})
		}
		racers.Wait()
		holds(t, open(t, "team/race"), "0\n1\n2\n3\n4\n5\n6\n7\n8\n")
	})
	t.Run("failing in mid-run", func(t *testing.T) {
		s := open(t, "team/failing")
		f.loseReplies.Store(1)
		lease := lock(t, s, "ann", "")
		f.loseReplies.Store(1)
		must(t, lease.Append(t.Context(), []byte("one\n")))
		f.refuse.Store(2)
		must(t, lease.Append(t.Context(), []byte("two\n")))
		f.forbid.Store(true)
		if err := lease.Append(t.Context(), []byte("three\n")); !strings.Contains(fault.Hint(err), "credentials") {
			t.Errorf("Append gave %v", err)
		}
		f.forbid.Store(false)
		<-lease.Lost()
		holds(t, s, "one\ntwo\n")
	})
	t.Run("no such bucket", func(t *testing.T) {
		if _, err := open(t, "missing").Read(t.Context()); !strings.Contains(fault.Hint(err), "bucket's name") {
			t.Errorf("Read gave %v", err)
		}
	})
}
