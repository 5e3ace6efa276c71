// Package e2e tests Logic Apps through the real program: its flags, files, routes and commands.
package e2e
