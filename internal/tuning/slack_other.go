//go:build !linux

package tuning

func slackenTimers() {}
