// Package simulation tests the real engine and store against simulated brokers,
// on a simulated disk and clock.
//
// A seed chooses a route, its messages and a sequence of steps: a delivery, a
// confirm, a sync, a cut connection, a crash, a power cut. After each step
// everything runs until it is blocked, so a seed gives the same run again:
//
//	go test ./internal/simulation -run 'TestSimulation$' -seed 17 -v
//	go test ./internal/simulation -run 'TestSimulation$' -seeds 100000
package simulation
