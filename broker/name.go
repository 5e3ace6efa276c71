package broker

import "strings"

const (
	maxNameLength      = 260
	maxShortNameLength = 50
)

// ValidateName returns a [FieldError] unless name can be a queue's or a topic's.
func ValidateName(name string) error {
	if err := checkSpelling(name, maxNameLength, ".-_/~"); err != nil {
		return err
	}
	segments := strings.Split(name, "/")
	for i, segment := range segments {
		if strings.Trim(segment, ".") == "" {
			return invalid("Name", "%q would not survive in a URL: put a name between the slashes", name)
		}
		if i > 0 && i < len(segments)-1 && strings.EqualFold(segment, "subscriptions") {
			return invalid("Name", "%q is the address of a subscription: choose another word than %q", name, segment)
		}
	}
	return nil
}

// checkShortName checks the name of a subscription or a rule.
func checkShortName(name string) error { return checkSpelling(name, maxShortNameLength, ".-_~") }

func checkSpelling(name string, limit int, marks string) error {
	if name == "" || len(name) > limit {
		return invalid("Name", "it has %d characters: use 1 to %d", len(name), limit)
	}
	for i, r := range name {
		switch {
		case r >= 'a' && r <= 'z', r >= 'A' && r <= 'Z', r >= '0' && r <= '9':
		case !strings.ContainsRune(marks, r):
			return invalid("Name", "%q contains %q: use letters, digits and any of %s", name, r, marks)
		case i == 0 || i == len(name)-1:
			return invalid("Name", "%q must start and end with a letter or digit", name)
		}
	}
	return nil
}
