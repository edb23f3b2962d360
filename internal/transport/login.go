// Package transport makes one SSH connection: ssh_config, keys, jump hosts, host keys, keep-alive.
package transport

import (
	"context"
	"io"

	"golang.org/x/crypto/ssh"
)

// Login is one way into a host, as the user gave it. What is left empty comes from ssh_config.
type Login struct {
	User string
	// Host is an address, a name or an ssh_config alias.
	Host string
	Port int

	// KeyFiles and Signers are offered alone. Without either, ssh_config's keys and the agent's are.
	KeyFiles   []string
	Signers    []ssh.Signer
	Passphrase string
	Password   string

	// ConfigFile is read in place of the usual ssh_config files.
	ConfigFile string
	// SSHOptions are ssh's own arguments, such as "-o", "ProxyJump=x", as an Ansible inventory gives them.
	SSHOptions []string
	// Jump lists jump hosts, nearest first, as [user@]host[:port].
	Jump         []string
	JumpKeyFile  string
	ProxyCommand string
	// Tunnel opens the stream to a port of the host, in place of TCP.
	Tunnel func(ctx context.Context, port int) (io.ReadWriteCloser, error)

	// KnownHosts is the file to check and record host keys in, for the host and its jump hosts.
	KnownHosts string
	// Strict refuses a host that known_hosts does not list.
	Strict bool
	// Launched marks a machine that muster made. known_hosts is neither read nor written for it:
	// only DialOptions.Pinned counts.
	Launched bool

	ForwardAgent     bool
	LegacyAlgorithms bool
}
