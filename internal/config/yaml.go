package config

import (
	"errors"
	"regexp"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"

	"github.com/muster/muster/internal/source"
)

// maxKeys bounds one mapping, because the parser's time grows with the square of its size.
const maxKeys = 10_000

func (r *reader) readYAML() *node {
	defer func() {
		// The parser panics on some malformed input.
		if cause := recover(); cause != nil {
			r.giveUp(source.Position{}, "this is not valid YAML: %v", cause)
		}
	}()
	marks := 0
	for _, mark := range []string{"\n", ",", "[", "]", "{", "}", ": ", "- ", "? "} {
		marks += strings.Count(r.file.Text, mark)
	}
	if marks > maxNodes {
		r.giveUp(source.Position{}, "the file has over a million lines and values")
		return nil
	}
	text := r.file.Text
	if !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	parsed, err := r.parse(text)
	if err != nil && strings.Contains(text, "\t") {
		// YAML allows tabs on an empty line and before a comment, and the parser does not.
		parsed, err = r.parse(regexp.MustCompile(`(?m)^ *\t[ \t]*$|^\t[ \t]*#.*$`).ReplaceAllString(text, ""))
	}
	if r.broken {
		return nil
	}
	if err != nil {
		r.syntaxError(err)
		return nil
	}
	r.anchors = map[string]*node{}
	root := &node{}
	for _, document := range parsed.Docs {
		if _, directive := document.Body.(*ast.DirectiveNode); directive {
			continue
		}
		switch n := r.convert(document.Body); {
		case n.kind == nullNode:
		case root.kind == nullNode:
			root = n
		default:
			r.giveUp(n.Position, "a second YAML document starts here; remove the --- above it")
		}
	}
	return root
}

func (r *reader) parse(text string) (*ast.File, error) {
	tokens := lexer.Tokenize(text)
	if r.checkShape(tokens); r.broken {
		return nil, nil
	}
	return parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
}

// checkShape refuses, before parsing, the nesting and the mappings that would keep the parser busy for minutes.
func (r *reader) checkShape(tokens token.Tokens) {
	type level struct{ column, keys int }
	var blocks []level
	flows := 0
	for _, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			flows++
		case token.SequenceEndType, token.MappingEndType:
			flows = max(0, flows-1)
		case token.SequenceEntryType, token.MappingKeyType, token.MappingValueType:
			if flows > 0 {
				continue
			}
			column, keys := t.Position.Column, 0
			if t.Type == token.MappingValueType && t.Prev != nil {
				column, keys = t.Prev.Position.Column, 1
			}
			for len(blocks) > 0 && blocks[len(blocks)-1].column >= column {
				if last := blocks[len(blocks)-1]; last.column == column {
					keys += last.keys
				}
				blocks = blocks[:len(blocks)-1]
			}
			blocks = append(blocks, level{column, keys})
			if keys > maxKeys {
				r.giveUp(positionOf(t), "a mapping may have at most %d keys", maxKeys)
				return
			}
		}
		if flows+len(blocks) > maxDepth {
			r.tooDeep(positionOf(t))
			return
		}
	}
}

func positionOf(t *token.Token) source.Position {
	if t == nil || t.Position == nil {
		return source.Position{}
	}
	return source.Position{Line: t.Position.Line, Column: t.Position.Column}
}

// syntaxError adds the likely cause to the parser's own words.
func (r *reader) syntaxError(err error) {
	var at source.Position
	message := err.Error()
	if syntax, ok := errors.AsType[yaml.Error](err); ok {
		at, message = positionOf(syntax.GetToken()), syntax.GetMessage()
	}
	line := r.file.Line(at.Line)
	indent := line[:len(line)-len(strings.TrimLeft(line, " \t\u00a0"))]
	switch {
	case strings.Contains(indent, "\t") || strings.Contains(message, "\t"):
		message = "YAML is indented with spaces, and here is a tab"
	case strings.Contains(indent, "\u00a0"):
		message = "this line is indented with no-break spaces, as copied from a web page; type them again"
	case strings.Contains(line, "${{"):
		message += `; inside [ ] or { }, a value with ${{ }} needs quotes`
	case strings.Count(line, ": ") > 1:
		message += `; a value that holds ": " needs quotes, or a block after |`
	case strings.Contains(message, "not allowed in this context"):
		message += "; check the indentation of this line and the ones around it"
	}
	r.giveUp(at, "this is not valid YAML: %s", message)
}

func (r *reader) convert(from ast.Node) *node {
	if from == nil || r.broken {
		return &node{}
	}
	at := positionOf(from.GetToken())
	switch from := from.(type) {
	case *ast.MappingNode:
		pairs := make([]pair, len(from.Values))
		for i, entry := range from.Values {
			pairs[i] = pair{r.convert(entry.Key), r.convert(entry.Value)}
		}
		if !from.IsFlowStyle && len(pairs) > 0 {
			at = pairs[0].key.Position
		}
		return r.mapping(at, pairs)
	case *ast.MappingValueNode:
		key := r.convert(from.Key)
		return r.mapping(key.Position, []pair{{key, r.convert(from.Value)}})
	case *ast.MappingKeyNode:
		return r.convert(from.Value)
	case *ast.SequenceNode:
		n := &node{Position: at, kind: listNode}
		for _, entry := range from.Values {
			item := r.convert(entry)
			n.items = append(n.items, item)
			r.weigh(n, item)
		}
		return n
	case *ast.AnchorNode:
		n := r.convert(from.Value)
		r.anchors[from.Name.GetToken().Value] = n
		return n
	case *ast.AliasNode:
		name := from.Value.GetToken().Value
		if n := r.anchors[name]; n != nil {
			return n
		}
		r.giveUp(at, "no anchor &%s is complete before this alias; put text that starts with * in quotes", name)
		return &node{}
	case *ast.TagNode:
		n := *r.convert(from.Value)
		switch tag := from.Start.Value; tag {
		case "!!str":
			if n.bare = false; n.kind == nullNode {
				n.kind = scalarNode
			}
		case "!!int", "!!bool", "!!float", "!!null", "!!map", "!!seq":
		default:
			r.report(at, "YAML reads %q as a tag, which muster has no use for; put text that starts with ! in quotes", tag)
		}
		return &n
	case *ast.LiteralNode:
		return &node{Position: at, kind: scalarNode, text: from.Value.Value}
	case *ast.NullNode:
		if from.Token.Type == token.ImplicitNullType {
			return &node{Position: at}
		}
		return &node{Position: at, text: from.Token.Value, bare: true}
	case *ast.StringNode:
		quoted := from.Token.Type == token.SingleQuoteType || from.Token.Type == token.DoubleQuoteType
		return &node{Position: at, kind: scalarNode, text: from.Value, bare: !quoted}
	case ast.ScalarNode:
		return &node{Position: at, kind: scalarNode, text: from.GetToken().Value, bare: true}
	}
	return &node{Position: at}
}
