// Package e2e tests the router as users run it: as a process with an HCL
// config, between real brokers.
package e2e
