package config

import (
	"fmt"
	"strings"
)

// Text is a string that may still hold references which are known only at run time:
// secrets.NAME, host.{name,index,address,port,user,id,group} and groups.NAME.{addresses,address}.
// Variables are already filled in. "$${{" stands for a literal "${{".
type Text string

// Scope returns the value of a reference such as "host.index".
type Scope func(reference string) (string, error)

// Literal returns the Text that renders as s.
func Literal(s string) Text { return Text(strings.ReplaceAll(s, "${{", "$${{")) }

// Render fills in the references. Their values are never read as references themselves.
func (t Text) Render(scope Scope) (string, error) {
	var out strings.Builder
	rest := string(t)
	for {
		before, after, found := strings.Cut(rest, "${{")
		out.WriteString(before)
		if !found {
			return out.String(), nil
		}
		if strings.HasSuffix(before, "$") {
			out.WriteString("{{")
			rest = after
			continue
		}
		reference, after, closed := strings.Cut(after, "}}")
		if !closed {
			return "", fmt.Errorf("${{ has no closing }}; write $${{ for the characters themselves")
		}
		value, err := scope(strings.TrimSpace(reference))
		if err != nil {
			return "", err
		}
		out.WriteString(value)
		rest = after
	}
}

// References lists the references in t, in order.
func (t Text) References() []string {
	var references []string
	_, _ = t.Render(func(reference string) (string, error) {
		references = append(references, reference)
		return "", nil
	})
	return references
}

// RenderMap renders each value of texts.
func RenderMap(texts map[string]Text, scope Scope) (map[string]string, error) {
	rendered := make(map[string]string, len(texts))
	for key, text := range texts {
		value, err := text.Render(scope)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
		rendered[key] = value
	}
	return rendered, nil
}
