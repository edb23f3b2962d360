// Package soak is a test alone. It drives a fleet through launch, wait, steps and teardown on the fake
// EC2, round after round, while the API fails, connections are cut, hosts lose power and muster is
// killed. It then judges muster by what the hosts and the fake have recorded.
//
// Plain go test runs two rounds of a few hosts. scripts/soak runs the long form.
package soak
