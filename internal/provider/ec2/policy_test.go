package ec2

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// No call can be made without its input type, so those name every action that the code can take.
func TestTheDocumentedPolicyAllowsExactlyTheCallsInTheCode(t *testing.T) {
	// RunInstances needs PassRole for a profile, and GetCallerIdentity needs no permission.
	called := map[string]bool{"iam:PassRole": true}
	input := regexp.MustCompile(`\b(ec2|ssm|sts|iam)\.(\w+)Input\b`)
	files, _ := filepath.Glob("*.go")
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range input.FindAllStringSubmatch(string(source), -1) {
			if !strings.HasSuffix(file, "_test.go") && match[2] != "GetCallerIdentity" {
				called[match[1]+":"+match[2]] = true
			}
		}
	}

	page, err := os.ReadFile("../../../docs/ec2.md")
	if err != nil {
		t.Fatal(err)
	}
	_, block, _ := strings.Cut(string(page), "```json")
	block, _, _ = strings.Cut(block, "```")
	var policy struct{ Statement []struct{ Action []string } }
	if err := json.Unmarshal([]byte(block), &policy); err != nil {
		t.Fatal(err)
	}
	var allowed []string
	for _, statement := range policy.Statement {
		allowed = append(allowed, statement.Action...)
	}
	slices.Sort(allowed)
	if want := slices.Sorted(maps.Keys(called)); !slices.Equal(allowed, want) {
		t.Errorf("the policy allows\n%v\nbut the code calls\n%v", allowed, want)
	}
}
