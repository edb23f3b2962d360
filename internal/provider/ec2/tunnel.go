package ec2

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/provider"
)

const (
	pluginName = "session-manager-plugin"
	// sessionVariable carries the session's token to the plugin, where ps does not show it.
	sessionVariable = "AWS_SSM_START_SESSION_RESPONSE"
	sshDocument     = "AWS-StartSSHSession"
)

func findPlugin() (string, error) {
	path, err := exec.LookPath(pluginName)
	if err != nil {
		return "", refusal("install the Session Manager plugin for the AWS CLI, version 1.2.500 or later", "ec2.address: ssm needs %s: %w", pluginName, err)
	}
	return path, nil
}

// Tunnel implements provider.Tunneler with one Session Manager session for each stream. Only the
// handshake that follows shows whether it reaches the port.
func (p *Provider) Tunnel(ctx context.Context, machine provider.Resource, port int) (io.ReadWriteCloser, error) {
	plugin, err := findPlugin()
	if err != nil {
		return nil, err
	}
	input := &ssm.StartSessionInput{Target: &machine.ID, DocumentName: new(sshDocument), Parameters: map[string][]string{"portNumber": {strconv.Itoa(port)}}}
	session, err := p.ssm.StartSession(ctx, input)
	if hasCode(err, "TargetNotConnected") {
		return nil, fault.WithHint(plain(err), "the instance's SSM agent needs an instance_profile with AmazonSSMManagedInstanceCore, and a route to Systems Manager")
	}
	if err != nil {
		return nil, plain(err)
	}
	t := &tunnel{end: func() {
		// The session would lapse by itself, but until then it counts against the account's limit.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_, _ = p.ssm.TerminateSession(ctx, &ssm.TerminateSessionInput{SessionId: session.SessionId})
	}}
	command, err := p.pluginCommand(ctx, plugin, input, session)
	if err == nil {
		err = t.start(command)
	}
	if err != nil {
		t.end()
		return nil, fmt.Errorf("starting %s: %w", pluginName, err)
	}
	return t, nil
}

// pluginCommand calls the plugin as the AWS CLI does.
func (p *Provider) pluginCommand(ctx context.Context, plugin string, input *ssm.StartSessionInput, session *ssm.StartSessionOutput) (*exec.Cmd, error) {
	request, err := json.Marshal(input)
	if err != nil {
		return nil, err
	}
	response, err := json.Marshal(map[string]*string{"SessionId": session.SessionId, "StreamUrl": session.StreamUrl, "TokenValue": session.TokenValue})
	if err != nil {
		return nil, err
	}
	endpoint, err := ssm.NewDefaultEndpointResolverV2().ResolveEndpoint(ctx, ssm.EndpointParameters{Region: &p.location.Region})
	if err != nil {
		return nil, err
	}
	command := exec.Command(plugin, sessionVariable, p.location.Region, "StartSession", p.location.Profile, string(request),
		cmp.Or(aws.ToString(p.ssm.Options().BaseEndpoint), endpoint.URI.String()))
	command.Env = append(os.Environ(), sessionVariable+"="+string(response))
	return command, nil
}

// tunnel is the plugin's stdin and stdout.
type tunnel struct {
	io.WriteCloser
	stdout  *os.File
	process *os.Process
	// said and status may be read once exited is closed.
	said   headWriter
	status error
	exited chan struct{}
	end    func()
	closed sync.Once
}

func (t *tunnel) start(command *exec.Cmd) (err error) {
	// A pipe of our own, since Wait would close the command's before it is read to the end.
	var childEnd *os.File
	if t.stdout, childEnd, err = os.Pipe(); err != nil {
		return err
	}
	defer childEnd.Close()
	command.Stdout, command.Stderr, command.WaitDelay = childEnd, &t.said, time.Second
	if t.WriteCloser, err = command.StdinPipe(); err == nil {
		err = command.Start()
	}
	if err != nil {
		t.stdout.Close()
		return err
	}
	t.process, t.exited = command.Process, make(chan struct{})
	go func() {
		t.status = command.Wait()
		close(t.exited)
	}()
	return nil
}

// Read gives the plugin's own words in place of a bare end of file.
func (t *tunnel) Read(p []byte) (int, error) {
	n, err := t.stdout.Read(p)
	if !errors.Is(err, io.EOF) {
		return n, err
	}
	<-t.exited
	if said := strings.TrimSpace(string(t.said)); said != "" {
		return n, fmt.Errorf("%s: %s", pluginName, said)
	}
	if t.status != nil {
		return n, fmt.Errorf("%s: %w", pluginName, t.status)
	}
	return n, io.EOF
}

func (t *tunnel) Close() error {
	t.closed.Do(func() {
		t.WriteCloser.Close()
		_ = t.process.Kill() // It may have ended already.
		<-t.exited
		t.stdout.Close()
		t.end()
	})
	return nil
}

// headWriter keeps the start of what is written to it.
type headWriter []byte

func (w *headWriter) Write(p []byte) (int, error) {
	*w = append(*w, p[:min(len(p), 4096-len(*w))]...)
	return len(p), nil
}
