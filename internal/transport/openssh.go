package transport

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// OpenSSHOptions tells how OpenSSH gets to the same place, as ssh_config keywords with their values.
// Each value is ready to follow its keyword on a line: quoted, and with % doubled, where ssh needs it.
// Signers, passwords, a Tunnel and pinned host keys have no such form and are left out.
func (r *Route) OpenSSHOptions() [][2]string {
	var options [][2]string
	add := func(keyword, value string) { options = append(options, [2]string{keyword, value}) }
	add("HostName", noTokens(r.Host))
	add("User", configQuote(r.User))
	add("Port", strconv.Itoa(r.Port))
	if r.network != "tcp" {
		add("AddressFamily", map[string]string{"tcp4": "inet", "tcp6": "inet6"}[r.network])
	}
	if r.bindAddress != "" {
		add("BindAddress", r.bindAddress)
	}

	c := r.credentials
	for _, file := range c.files {
		add("IdentityFile", configPath(file))
	}
	for _, file := range c.certificates {
		add("CertificateFile", configPath(file))
	}
	if c.only {
		add("IdentitiesOnly", "yes")
	}
	if c.agent != "" && c.agent != defaultAgent() {
		add("IdentityAgent", configPath(c.agent))
	}
	if r.ForwardAgent {
		add("ForwardAgent", "yes")
	}

	if !r.login.Launched {
		files := []string{}
		for _, file := range r.trust.userFiles {
			files = append(files, configPath(file))
		}
		if len(files) > 0 {
			add("UserKnownHostsFile", strings.Join(files, " "))
		}
		if r.trust.alias != "" {
			add("HostKeyAlias", configQuote(r.trust.alias))
		}
		add("StrictHostKeyChecking", map[bool]string{true: "yes", false: "accept-new"}[r.trust.strict])
	}
	if r.legacy {
		add("HostKeyAlgorithms", "+ssh-rsa")
		add("PubkeyAcceptedKeyTypes", "+ssh-rsa")
		add("KexAlgorithms", "+diffie-hellman-group14-sha1,diffie-hellman-group1-sha1")
		add("Ciphers", "+aes128-cbc")
	}

	switch {
	case r.proxyCommand != "":
		add("ProxyCommand", noTokens(r.proxyCommand))
	case r.via != nil:
		// ProxyJump could not carry the jump host's own key and known_hosts.
		words := []string{"ssh", "-F", os.DevNull}
		for _, option := range r.via.OpenSSHOptions() {
			words = append(words, "-o", commandQuote(option[0]+"="+option[1]))
		}
		words = append(words, "-W", commandQuote(r.address()), commandQuote(r.via.Host))
		add("ProxyCommand", noTokens(strings.Join(words, " ")))
	}
	return options
}

func noTokens(s string) string { return strings.ReplaceAll(s, "%", "%%") }

func configPath(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	return configQuote(noTokens(filepath.ToSlash(path)))
}

func configQuote(s string) string {
	if onlyWordsAnd(s, "/.-_@:%+") {
		return s
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(s) + `"`
}
