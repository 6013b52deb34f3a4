// Package promises holds the tests of what every release keeps: the ABI, the Go API, and stored plugins and runs.
// docs/compatibility.md states the promises. It also holds the docs to their links and to their order of imports.
package promises
