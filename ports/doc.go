// Package ports declares what Toolgate's use cases need from the world.
//
// Every implementation is safe for concurrent use, and its errors hold no
// secret: they are shown to agents. Package porttest has the contract suites.
package ports
