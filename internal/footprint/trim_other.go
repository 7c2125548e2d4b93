//go:build !linux

package footprint

func trim() error { return nil }
