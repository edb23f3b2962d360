package packer

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/muster/muster/internal/config"
	"github.com/muster/muster/internal/importer/draft"
)

// writeGroup writes the group that does one build.
func (c *converter) writeGroup(b build) {
	name := config.CleanName(b.group)
	for i := 2; c.out.Map("groups").Get(name) != nil; i++ {
		name = fmt.Sprintf("%.44s-%d", config.CleanName(b.group), i)
	}
	group, image := c.out.Map("groups").Map(name), draft.NewMap()
	s := c.open("the "+b.buildType+" builder", b.settings, b.scope)
	c.origins[group.Node], c.origins[image.Node] = s.at, s.at
	switch b.buildType {
	case "amazon-ebs":
		s.amazonEBS(group, image)
	case "googlecompute":
		s.googleCompute(group, image)
	case "qemu":
		s.qemu(group, image)
	case "null":
		s.null(group)
	default:
		c.refuse(s.at, "the builder %q cannot be carried over; muster has amazon-ebs, googlecompute, qemu and null", b.buildType)
		return
	}
	s.communicator(group)
	pause := s.duration("pause_before_connecting")
	if pause > 0 {
		c.note(s.where("pause_before_connecting"), "pause_before_connecting is kept as the first step's pause_before, %s", probablyNeedless)
	}
	s.finish()

	w := &stepWriter{group: group, pause: pause, cloud: b.buildType == "amazon-ebs" || b.buildType == "googlecompute"}
	for _, p := range b.provisioners {
		w.provision(c.open("the "+p.kind+" provisioner", p.settings, b.scope), p.kind)
	}
	w.finish()
	for _, p := range b.postProcessors {
		if p.kind == "manifest" {
			c.note(p.settings.at, "the manifest post-processor is left out: muster bake writes a JSON manifest of its own, with other keys")
		} else {
			c.refuse(p.settings.at, "the post-processor %q cannot be carried over; run its work after muster bake, whose last line is the image", p.kind)
		}
	}
	if image.Get("name") != nil {
		group.Set("image", image.Node)
	}
}

func (s *section) null(group draft.Map) {
	host := s.text("ssh_host")
	if host == "" && s.fixed("communicator") != "none" {
		s.refuse(s.at, "the null builder needs ssh_host")
	}
	s.putList(group, "hosts", "ssh_host", []string{host})
}

// communicator carries over the SSH settings that every builder has.
func (s *section) communicator(group draft.Map) {
	if kind := s.fixed("communicator"); kind != "" && kind != "ssh" {
		s.refuse(s.where("communicator"), "the communicator %q cannot be carried over: muster works over SSH only", kind)
	}
	ssh := group.Map("ssh")
	s.carry(ssh, "user", "ssh_username")
	s.carryNumber(ssh, "port", "ssh_port")
	s.carry(ssh, "password", "ssh_password")
	s.carryPath(ssh, "key", "ssh_private_key_file")
	if certificate := s.text("ssh_certificate_file"); certificate != "" && certificate != s.text("ssh_private_key_file")+"-cert.pub" {
		s.refuse(s.where("ssh_certificate_file"), "muster finds a certificate beside its key; name it KEY-cert.pub")
	}
	// Packer forwards whatever agent there is. A printed file does so only if the template speaks of the agent.
	forwarding := s.tristate("ssh_disable_agent_forwarding")
	hasAgent := s.flag("ssh_agent_auth") || forwarding == "false"
	if s.direct {
		hasAgent = os.Getenv("SSH_AUTH_SOCK") != ""
	}
	ssh.Flag("forward_agent", forwarding != "true" && hasAgent)

	host, user, port := s.text("ssh_bastion_host"), s.text("ssh_bastion_username"), s.text("ssh_bastion_port")
	if host != "" {
		if port != "" && port != "22" {
			host = net.JoinHostPort(host, port)
		}
		s.put(ssh, "jump", "ssh_bastion_host", strings.TrimPrefix(user+"@"+host, "@"))
		s.carryPath(ssh, "jump_key", "ssh_bastion_private_key_file")
		if key := ssh.Get("key"); key != nil && ssh.Get("jump_key") == nil && !s.flag("ssh_bastion_agent_auth") {
			ssh.Text("jump_key", key.Value)
		}
	}
	s.skip("ssh_bastion_agent_auth", "ssh_bastion_private_key_file")
	s.unsupported("muster logs in to a jump host with a key or the agent", "ssh_bastion_password", "ssh_bastion_interactive")

	group.Map("ready").Text("timeout", spellDuration(cmp.Or(s.duration("ssh_timeout"), s.duration("ssh_wait_timeout"))))
	s.needless("muster paces logins and notices a dead connection by itself", "ssh_handshake_attempts", "ssh_keep_alive_interval", "ssh_read_write_timeout")
	s.needless("muster needs neither scp nor SFTP", "ssh_file_transfer_method")
	s.needless("muster uses a terminal only where sudo asks for one", "ssh_pty")
	s.needless("bake always takes muster's key out of the image", "ssh_clear_authorized_keys")
	s.needless("muster makes a key of its own", "temporary_key_pair_name", "temporary_key_pair_type", "temporary_key_pair_bits")
}

// userData writes a file, or text, as a value that takes either.
func (s *section) userData(to draft.Map, key, from, text string) {
	if text != "" {
		to.Map(key).Text("content", config.LiteralScript(s.fix(s.where(from), text)))
	}
}

// need reports a setting that must not be empty.
func (s *section) need(key string) {
	if s.text(key) == "" {
		s.refuse(s.where(key), "%s needs a value for %s", s.name, key)
	}
}
