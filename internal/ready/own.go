package ready

import (
	"context"
	_ "embed"
	"errors"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/shell"
)

//go:embed own.sh
var ownScript string

func (c Check) kindAndSubject() (kind, subject string) {
	switch {
	case c.File != "":
		return "file", c.File
	case c.Port != 0:
		return "port", strconv.Itoa(c.Port)
	case c.Unit != "":
		return "unit", c.Unit
	}
	return "run", strings.ReplaceAll(c.Run, "\r\n", "\n")
}

func (c Check) title() string {
	if c.Name != "" {
		return c.Name
	}
	kind, subject := c.kindAndSubject()
	subject, _, _ = strings.Cut(strings.TrimSpace(subject), "\n")
	return kind + " " + subject
}

// probeOwn runs the user's checks. One that has passed is not run again in this boot.
func (p *Prober) probeOwn(ctx context.Context, shells Shells) (*Obstacle, error) {
	for i, check := range p.options.Checks {
		key := strconv.Itoa(i)
		if p.passed[key] {
			continue
		}
		sh, err := shells.As(ctx, check.Sudo)
		if isRefusal(err) {
			return &Obstacle{Check: Sudo, Err: err, Hint: fault.Hint(err), Hopeless: true}, nil
		}
		if err != nil {
			return nil, err
		}
		found := &Obstacle{Check: check.title(), Hint: "try the check by hand on the host, or allow a longer timeout", Err: errors.New("it has not answered")}
		kind, subject := check.kindAndSubject()
		result, err := sh.Run(ctx, shell.Command{Script: "kind=" + kind + " subject=" + shell.Quote(subject) + "\n" + shell.Compact(ownScript)})
		if err != nil {
			return found, err
		}
		if found.Err = result.Failure(); found.Err != nil {
			return found, nil
		}
		p.passed[key] = true
	}
	return nil, nil
}
