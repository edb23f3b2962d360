package launch

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/muster/muster/internal/config"
	"github.com/muster/muster/internal/provider"
	"github.com/muster/muster/internal/state"
)

// SpecOf digests each setting that goes into a group's machines. One that has its default is left
// out, so that a key which a later version adds changes no machine's spec. dir is the file's folder.
func SpecOf(group *config.Group, dir string) state.Spec {
	spec := state.Spec{}
	add := func(key, text string) {
		if text != "" {
			sum := sha256.Sum256([]byte(text))
			spec[key] = fmt.Sprintf("%x", sum[:6])
		}
	}
	add("user_data", strings.ReplaceAll(group.UserData.Text, "\r\n", "\n"))
	if group.TTL > 0 {
		add("ttl", group.TTL.String())
	}
	sections := []reflect.Value{reflect.ValueOf(group.EC2), reflect.ValueOf(group.GCE), reflect.ValueOf(group.QEMU), reflect.ValueOf(group.Sandbox)}
	for _, section := range sections {
		if !section.IsNil() {
			for key, text := range settings(section.Elem(), dir) {
				add(key, text)
			}
		}
	}
	// These say where the group is or how muster deals with it, not what its machines are.
	for _, key := range []string{"region", "project", "profile", "credentials", "settle_time", "allow_from", "address"} {
		delete(spec, key)
	}
	return spec
}

func settings(section reflect.Value, dir string) map[string]string {
	texts := map[string]string{}
	for field, value := range section.Fields() {
		key := field.Tag.Get("yaml")
		if !field.IsExported() || key == "-" || value.IsZero() && field.Tag.Get("default") == "" {
			continue
		}
		if text := canonical(value, dir); text != field.Tag.Get("default") {
			texts[key] = text
		}
	}
	return texts
}

// canonical spells a value the same way on every computer.
func canonical(value reflect.Value, dir string) string {
	if content, ok := reflect.TypeAssert[config.Content](value); ok {
		return strings.ReplaceAll(content.Text, "\r\n", "\n")
	}
	var parts []string
	switch value.Kind() {
	case reflect.Pointer:
		return canonical(value.Elem(), dir)
	case reflect.Slice:
		for i := range value.Len() {
			parts = append(parts, canonical(value.Index(i), dir))
		}
	case reflect.Map:
		for key, item := range value.Seq2() {
			parts = append(parts, fmt.Sprintf("%q=%q", key, canonical(item, dir)))
		}
		slices.Sort(parts)
	case reflect.Struct:
		for key, text := range settings(value, dir) {
			parts = append(parts, fmt.Sprintf("%q=%q", key, text))
		}
		slices.Sort(parts)
	default:
		text := fmt.Sprint(value)
		if inside, ok := strings.CutPrefix(text, dir+string(filepath.Separator)); ok {
			return filepath.ToSlash(inside)
		}
		return text
	}
	return strings.Join(parts, "\n")
}

// Changes compares a machine with its group as it is now. It returns the keys whose change takes a
// new machine, and those whose change is not worth one and so reaches only machines launched later.
func Changes(machine state.Machine, group *config.Group, spec state.Spec) (replace, later []string) {
	before := machine.Launch.Spec
	if maps.Equal(before, spec) {
		return nil, nil
	}
	keys := slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(spec)))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		switch {
		case before[key] == spec[key] || stillAllowed(key, machine.Choice, group):
		case slices.Contains([]string{"tags", "volume_tags", "labels", "elastic_ip", "max_price", "host_key"}, key):
			later = append(later, key)
		default:
			replace = append(replace, key)
		}
	}
	return replace, later
}

// stillAllowed reports whether a list of preferences still holds what the machine was given.
func stillAllowed(key string, choice provider.Choice, group *config.Group) bool {
	var lists map[string]config.List
	switch {
	case group.EC2 != nil:
		lists = map[string]config.List{"type": group.EC2.Type, "zone": group.EC2.Zone, "subnet": group.EC2.Subnet, "market": strings.Split(group.EC2.Market, "-or-")}
	case group.GCE != nil:
		lists = map[string]config.List{"type": group.GCE.Type, "zone": group.GCE.Zone, "market": strings.Split(group.GCE.Market, "-or-")}
	}
	return slices.ContainsFunc(lists[key], func(item string) bool {
		return item == choice.Type || item == choice.Place || item == choice.Market
	})
}
