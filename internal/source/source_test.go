package source

import (
	"strings"
	"testing"
)

func TestExcerptOfALongLine(t *testing.T) {
	file := &File{Path: "f", Text: "first\n" + strings.Repeat("é", 500) + "\x1b[2JX" + strings.Repeat("b", 500)}
	lines := strings.Split(Report(Mistake{File: file, Position: file.PositionOf(strings.Index(file.Text, "X")), Message: "bad\x1b"}).Error(), "\n")
	shown, mark := []rune(lines[1]), strings.Index(lines[2], "^")
	if lines[0] != "f:2:505: bad\ufffd" || shown[mark] != 'X' || len(shown) > 120 || strings.Contains(lines[1], "\x1b") {
		t.Errorf("got %q", lines)
	}
}

func TestNearest(t *testing.T) {
	names := []string{"count", "user_data", "ttl", "instance_profile"}
	for word, want := range map[string]string{"cuont": "count", "userData": "user_data", "tll": "ttl", "instance-profle": "instance_profile", "ssh": "", "": ""} {
		if got := Nearest(word, names); got != want {
			t.Errorf("%q: got %q, want %q", word, got, want)
		}
	}
}
