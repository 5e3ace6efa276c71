// Package mutants tests package stress. It plants one fault at a time in the
// source of broker or actors, and requires the right test to fail for the right
// reason. The faults reach the compiler through "go test -overlay", so no file
// changes and the product has no switch for them.
//
// Each fault needs a build, so the test is behind a tag. By default it plants
// three (a reused token, a session handed out twice, a dropped requeue), and of
// the others checks only that they still fit the source:
//
//	go test -tags mutants -count=1 ./stress/mutants
//	go test -tags mutants -count=1 ./stress/mutants -all
package mutants
