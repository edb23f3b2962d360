package sshconfig

import (
	"encoding/json"
	"strconv"
	"strings"
)

// AnsibleText returns the JSON of text, marked where need be so that Ansible never reads it as a template.
func AnsibleText(text string) json.RawMessage {
	data, _ := json.Marshal(text) // a string always encodes
	if strings.Contains(text, "{") || strings.HasPrefix(text, "#jinja2:") {
		return json.RawMessage(`{"__ansible_unsafe":` + string(data) + `}`)
	}
	return data
}

type variables map[string]json.RawMessage

type group struct {
	Hosts    map[string]variables `json:"hosts,omitempty"`
	Children map[string]group     `json:"children,omitempty"`
}

// Inventory returns a static inventory, in JSON, that reaches hosts through the config that Write wrote for them.
func Inventory(hosts []Host, configPath string) []byte {
	all := group{Hosts: map[string]variables{}, Children: map[string]group{}}
	for i, alias := range Aliases(hosts) {
		host := hosts[i]
		all.Hosts[alias] = hostVariables(alias, host, configPath)
		for _, name := range append([]string{host.Group}, host.Groups...) {
			if name == "" || name == "all" || name == "ungrouped" {
				continue
			}
			if _, exists := all.Children[name]; !exists {
				all.Children[name] = group{Hosts: map[string]variables{}}
			}
			all.Children[name].Hosts[alias] = variables{}
		}
	}
	data, _ := json.MarshalIndent(map[string]group{"all": all}, "", "  ") // maps of valid JSON always encode
	return append(data, '\n')
}

func hostVariables(alias string, host Host, configPath string) variables {
	vars := variables{
		// Playbooks read ansible_host as the address. Its older twin wins as the name to dial.
		"ansible_ssh_host":        AnsibleText(uniqueAlias(alias, host)),
		"ansible_ssh_common_args": AnsibleText("-F '" + strings.ReplaceAll(configPath, "'", `'"'"'`) + "'"),
	}
	for name, keyword := range map[string]string{"ansible_host": "HostName", "ansible_user": "User"} {
		if value := host.Option(keyword); value != "" {
			vars[name] = AnsibleText(value)
		}
	}
	if port, err := strconv.Atoi(host.Option("Port")); err == nil {
		vars["ansible_port"] = json.RawMessage(strconv.Itoa(port))
	}
	if len(host.HostKeys) > 0 {
		// Many an ansible.cfg switches this off, which would let a changed key in.
		vars["ansible_ssh_host_key_checking"] = json.RawMessage("true")
	}
	for name, value := range host.Vars {
		vars[name] = AnsibleText(value)
	}
	return vars
}
