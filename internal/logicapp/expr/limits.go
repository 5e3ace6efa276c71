package expr

import "fmt"

const (
	// MaxDepth bounds the nesting of a value, and of an expression.
	MaxDepth = 128
	// MaxSize bounds a result, in bytes: its text, and valueCost for each value in it.
	MaxSize = 100 << 20

	// maxParseDepth leaves room for the records that a value is stored in.
	maxParseDepth = MaxDepth + 32
	maxExpression = 8192
	maxRange      = 100_000
	// maxWork bounds the bytes that all the functions of one evaluation are given and make.
	maxWork = 512 << 20
	// valueCost is about what a value takes in memory beside its text.
	valueCost = 16
)

var (
	errDepth = fmt.Errorf("the value is nested more than %d levels deep", MaxDepth)
	errSize  = fmt.Errorf("the value is larger than the limit of %d MiB", MaxSize>>20)
	errWork  = fmt.Errorf("the expressions handle more than %d MiB in all: split the work among actions", maxWork>>20)
)

// Check refuses a value that is beyond [MaxDepth] or [MaxSize].
func Check(v Value) error {
	_, err := measure(v, 0, 0)
	return err
}

// measure adds a value's size to size. It stops at the limit, as shared parts can make a value vast.
func measure(v Value, size, depth int) (_ int, err error) {
	size += valueCost
	switch v := v.(type) {
	case string:
		size += len(v)
	case []Value:
		if depth == MaxDepth {
			return 0, errDepth
		}
		for _, item := range v {
			if size, err = measure(item, size, depth+1); err != nil {
				return 0, err
			}
		}
	case *Object:
		if depth == MaxDepth {
			return 0, errDepth
		}
		for _, m := range v.list() {
			if size, err = measure(m.value, size+valueCost+len(m.key), depth+1); err != nil {
				return 0, err
			}
		}
	}
	if size > MaxSize {
		return 0, errSize
	}
	return size, nil
}
