package main

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestTheDocsUseCommandsAndFlagsThatExist(t *testing.T) {
	example := regexp.MustCompile("(?m)(?:^|[`|] ?)peeklock ([a-z][^`|#\n]*)")
	for _, page := range []string{"cli.md", "dead-letters.md", "observability.md", "packaging.md"} {
		examples := example.FindAllStringSubmatch(string(must(os.ReadFile("../../docs/"+page))), -1)
		if len(examples) == 0 {
			t.Errorf("%s has no examples", page)
		}
		for _, match := range examples {
			root, words := newRoot(), strings.Fields(match[1])
			root.InitDefaultCompletionCmd()
			cmd, rest, err := root.Find(words)
			if err != nil || cmd.HasSubCommands() && len(rest) > 0 {
				t.Errorf("%s: no such command: %s", page, match[1])
				continue
			}
			for _, word := range rest {
				if name, isFlag := strings.CutPrefix(word, "--"); isFlag && cmd.Flags().Lookup(name) == nil {
					t.Errorf("%s: no flag %s: %s", page, word, match[1])
				}
			}
		}
	}
}
