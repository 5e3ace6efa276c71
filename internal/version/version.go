// Package version says which build of Peeklock this is.
package version

import "runtime/debug"

// version is set by a release build:
//
//	-ldflags "-X github.com/peeklock/peeklock/internal/version.version=v1.2.3"
var version string

const module = "github.com/peeklock/peeklock"

// String returns the version, or "devel" if the build does not say.
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		// In a program that embeds the server, Peeklock is not the main module.
		for _, m := range append([]*debug.Module{&info.Main}, info.Deps...) {
			if m.Path == module && m.Version != "" && m.Version != "(devel)" {
				return m.Version
			}
		}
	}
	if version == "" {
		return "devel"
	}
	return version
}
