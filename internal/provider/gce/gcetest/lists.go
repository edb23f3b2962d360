package gcetest

import (
	"cmp"
	"encoding/json"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// page filters items by their fields, and cuts out the page that was asked for.
func page[Item any](s *Server, r *http.Request, items []Item, fields func(Item) map[string]string) ([]Item, string, error) {
	matches, err := parseFilter(r.FormValue("filter"))
	if err != nil {
		return nil, "", err
	}
	size, err := strconv.Atoi(cmp.Or(r.FormValue("maxResults"), "500"))
	if err != nil || size > 500 {
		return nil, "", invalid("Invalid value for field 'maxResults': Must be less than or equal to 500")
	}
	items = slices.DeleteFunc(slices.Clone(items), func(item Item) bool { return !matches(fields(item)) })
	from, _ := strconv.Atoi(r.FormValue("pageToken"))
	from = min(from, len(items))
	if to := from + min(size, s.options.PageSize); to < len(items) {
		return items[from:to], strconv.Itoa(to), nil
	}
	return items[from:], "", nil
}

// parseFilter knows single expressions: FIELD = "TEXT", FIELD:* and FIELD eq PATTERN.
func parseFilter(filter string) (func(map[string]string) bool, error) {
	if filter == "" {
		return func(map[string]string) bool { return true }, nil
	}
	if field, ok := strings.CutSuffix(filter, ":*"); ok {
		return func(fields map[string]string) bool { return fields[field] != "" }, nil
	}
	if field, quoted, ok := strings.Cut(filter, " = "); ok {
		if want, err := strconv.Unquote(quoted); err == nil {
			return func(fields map[string]string) bool { return fields[field] == want }, nil
		}
	}
	if field, pattern, ok := strings.Cut(filter, " eq "); ok {
		if whole, err := regexp.Compile("^(?:" + pattern + ")$"); err == nil {
			return func(fields map[string]string) bool { return whole.MatchString(fields[field]) }, nil
		}
	}
	return nil, invalid("Invalid value for field 'filter': '%s'. Invalid list filter expression.", filter)
}

func labelFields(labels map[string]string) map[string]string {
	fields := map[string]string{}
	for key, value := range labels {
		fields["labels."+key] = value
	}
	return fields
}

func scopeOf(zone string) string {
	if zone == "" {
		return "global"
	}
	return "zones/" + path.Base(zone)
}

func (s *Server) listed(zone, created string) bool {
	return !s.lagging(created) && path.Base(zone) != s.faults.unreachable
}

func (s *Server) unreachables() []string {
	if s.faults.unreachable == "" {
		return nil
	}
	return []string{"zones/" + s.faults.unreachable}
}

// onlyFields applies a mask such as "a,b/*/c(d,e)", so that a client which reads a field that it
// did not ask for fails here as it would with Google. Brackets may close only the last entry.
func onlyFields(text json.RawMessage, mask string) json.RawMessage {
	var list []json.RawMessage
	if mask == "" {
		return text
	} else if json.Unmarshal(text, &list) == nil {
		for i := range list {
			list[i] = onlyFields(list[i], mask)
		}
		text, _ = json.Marshal(list)
		return text
	}
	var object map[string]json.RawMessage
	_ = json.Unmarshal(text, &object)
	head, bracketed, _ := strings.Cut(strings.TrimSuffix(mask, ")"), "(")
	entries := strings.Split(head, ",")
	kept := map[string]json.RawMessage{}
	for i, entry := range entries {
		name, inner, nested := strings.Cut(entry, "/")
		if i == len(entries)-1 && bracketed != "" {
			if inner += "(" + bracketed + ")"; !nested {
				inner = bracketed
			}
		}
		for key, value := range object {
			if name == key || name == "*" {
				kept[key] = onlyFields(value, inner)
			}
		}
	}
	text, _ = json.Marshal(kept)
	return text
}
