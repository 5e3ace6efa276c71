// Package sql tests consumers.SQLStore on real databases. It is a module of its
// own so that Peeklock depends on no database driver.
package sql
