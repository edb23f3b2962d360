package draft

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster/muster/internal/config"
)

func TestTextReadsBackExactly(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"a", " ", "\t", "\n", "\r", ": ", "#", "! ", "- ", "'", `"`, `\`, "no", "null", "~", "1.10", "\u0085", "\u2028", "\ufeff", "é", "[", ",", "---"})
	for seed := range 1000 {
		text := strings.Join(rapid.SliceOfN(pieces, 1, 6).Example(seed), "")
		file, step := NewMap(), NewMap()
		step.Text("run", text)
		step.List("args", text)
		file.Map("groups").Map("a").Text("hosts", "h")
		file.Map("groups").Map("a").Append("steps", step)
		rendered, err := file.Render()
		if err != nil {
			t.Fatal(err)
		}
		read, err := config.Parse("muster.yaml", rendered, config.Options{})
		if err != nil || read.Groups[0].Steps[0].Run != text || string(read.Groups[0].Steps[0].Args[0]) != text {
			t.Fatalf("%q reads back otherwise: %v", rendered, err)
		}
	}
}
