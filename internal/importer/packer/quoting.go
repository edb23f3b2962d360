package packer

import (
	"regexp"
	"strings"

	"github.com/muster/muster/internal/config"
)

// passThroughEnv rewrites each reference in a script as an environment variable, since muster never templates a script.
// Where a variable would not mean what the pasted text did, the text stays.
func (s *section) passThroughEnv(at place, script, shell string) (string, []pair) {
	var out strings.Builder
	var env []pair
	quotes := quoting{unsure: shell != "" && !regexp.MustCompile(`(^|[/ ])(ba|da|a|k)?sh( |$)`).MatchString(shell)}
	reopened := false
	for i, part := range strings.Split(script, mark) {
		if i%2 == 0 {
			quotes.read(part)
			if rest, closes := strings.CutPrefix(part, "'"); reopened && closes {
				part = rest
			} else if reopened {
				part = "'" + part
			}
			out.WriteString(part)
			reopened = false
			continue
		}
		today := s.peek(reference(part))
		root, name, _ := strings.Cut(part, ".")
		pasted := root != "secrets" && root != "host" && (s.direct || root != "vars" || strings.ContainsAny(today, "\"'`$\\;&|<>(){}~#*?\n"))
		if pasted || quotes.unsure || strings.HasSuffix(out.String(), "$") || strings.HasSuffix(out.String(), `\`) {
			text := s.fix(at, reference(part))
			quotes.read(text)
			out.WriteString(text)
			continue
		}
		// The prefix keeps a variable named path or user from the shell's own.
		name = strings.ToUpper(strings.TrimSuffix(root, "s") + "_" + strings.ReplaceAll(name, "-", "_"))
		env = append(env, pair{name, reference(part), at})
		switch expansion := "${" + name + "}"; {
		case quotes.inside() == '\'':
			// The quote is opened again by the text that follows, unless that would only close it.
			out.WriteString(`'"` + expansion + `"`)
			reopened = true
		case quotes.inside() != '"' && root == "secrets":
			out.WriteString(`"` + expansion + `"`)
		default:
			out.WriteString(expansion)
		}
	}
	return config.LiteralScript(out.String()), env
}

// quoting follows a shell script far enough to know which quotes its end is in.
type quoting struct {
	// open holds the quotes, parentheses and comment that are open, innermost last.
	open []byte
	// unsure is set once the script has syntax that is not followed: a here-document, backticks or $'...'.
	unsure bool
}

func (q *quoting) inside() byte {
	if len(q.open) == 0 {
		return 0
	}
	return q.open[len(q.open)-1]
}

func (q *quoting) read(text string) {
	for i := 0; i < len(text); i++ {
		c, inside := text[i], q.inside()
		switch {
		case inside == '#' && c == '\n', inside == '(' && c == ')', c == inside && (c == '"' || c == '\''):
			q.open = q.open[:len(q.open)-1]
		case inside == '#' || inside == '\'':
		case c == '\\':
			i++
		case c == '`':
			q.unsure = true
		case c == '(' && i > 0 && text[i-1] == '$':
			q.open = append(q.open, c)
		case inside == '"':
		case strings.HasPrefix(text[i:], "<<") || strings.HasPrefix(text[i:], "$'"):
			q.unsure = true
		case c == '"' || c == '\'' || c == '(' || c == '#' && (i == 0 || text[i-1] == ' ' || text[i-1] == '\n'):
			q.open = append(q.open, c)
		}
	}
}
