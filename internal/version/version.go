// Package version says which build of the router this is.
package version

import "runtime/debug"

// release is set by the linker, in scripts/dist and the Dockerfile.
var release string

// String is the name of the release, else the version that Go recorded for the module, else "(devel)".
func String() string {
	if release != "" {
		return release
	}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}
