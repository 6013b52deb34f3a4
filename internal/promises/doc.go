// Package promises holds the tests of what every release keeps: the ABI, the Go API, and
// stored plugins and runs. docs/compatibility.md states the promises.
package promises
