package soak

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
)

// A ledger is the history of one host, a line for each thing that happened, in order.
//
//	boot        the host booted
//	begin N     step N began; "early N" if the boot work was not done
//	end         it ran to its end
//	power       the soak is about to cut the power
//	from:N      the soak is about to say --from N
//	interrupt   the soak cancelled the library, which ends the running step and later runs it again
//
// A verdict is what a ledger without a fault says.
type verdict struct {
	runs [steps + 1]int
	// cutShort marks the steps whose last run the soak may have cut the power under.
	cutShort [steps + 1]bool
	finished bool
}

func nextScript(after int) int {
	for after++; after <= steps && !isScript(after); {
		after++
	}
	return after
}

func judge(ledger []string) (v verdict, _ error) {
	var last, again, boots, bootsAtLast, cuts, unknowns, spareBoots int
	ended, cutDue := true, false
	for _, line := range ledger {
		verb, number, _ := strings.Cut(strings.Replace(line, ":", " ", 1), " ")
		step, _ := strconv.Atoi(number)
		switch verb {
		case "boot":
			boots++
			v.cutShort[last], cutDue = v.cutShort[last] || cutDue, false
		case "power":
			cuts, spareBoots, cutDue = cuts+1, spareBoots+1, true
		case "interrupt":
			if again = last; nextScript(last) > rebootStep && last < rebootStep {
				spareBoots++
			}
		case "from":
			if unknowns++; unknowns > cuts {
				return v, fmt.Errorf("the outcome of step %d is unknown, though no reboot explains it", step)
			}
			if step == last {
				again = last
			}
		case "end":
			ended = true
		case "begin":
			switch {
			case step == again:
			case step <= last:
				return v, fmt.Errorf("step %d ran twice", step)
			case step != nextScript(last) || !ended:
				return v, fmt.Errorf("step %d began before those before it had ended", step)
			case last < rebootStep && step > rebootStep && boots == bootsAtLast:
				return v, fmt.Errorf("step %d began before the reboot", step)
			}
			last, again, ended, bootsAtLast = step, 0, false, boots
			v.runs[step], v.cutShort[step] = v.runs[step]+1, false
		default:
			return v, fmt.Errorf("a step ran before the boot work was done: %s", line)
		}
	}
	if boots > 2+spareBoots {
		return v, errors.New("the reboot step ran twice")
	}
	v.finished = last == steps && ended
	return v, nil
}

func TestALedgerShowsEachKindOfFault(t *testing.T) {
	const toReboot = "boot,begin 1,end,begin 2,end,begin 4,end,"
	for ledger, want := range map[string]string{
		toReboot + "boot,begin 6,end":                        "<nil>",
		"boot,begin 1,power,boot,from:1,begin 1,end,begin 2": "<nil>",
		"boot,begin 1,interrupt,begin 1":                     "<nil>",
		"boot,early 1":                                       "before the boot work",
		"boot,begin 1,end,begin 1":                           "step 1 ran twice",
		"boot,begin 1,power,boot,begin 1":                    "step 1 ran twice",
		"boot,begin 1,power,boot,from:1,begin 1,end,begin 1": "step 1 ran twice",
		"boot,begin 1,end,begin 2,interrupt,begin 1":         "step 1 ran twice",
		"boot,begin 1,power,boot,begin 2":                    "before those before it",
		"boot,begin 1,end,begin 4":                           "before those before it",
		"boot,begin 1,from:1":                                "no reboot explains",
		toReboot + "begin 6":                                 "before the reboot",
		toReboot + "boot,boot,begin 6":                       "reboot step ran twice",
	} {
		if _, err := judge(strings.Split(ledger, ",")); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", ledger, err, want)
		}
	}
}
