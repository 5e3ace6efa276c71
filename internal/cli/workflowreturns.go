package cli

import (
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/peeklock/peeklock/internal/wire"
)

func (a *app) returned() *cobra.Command {
	return group("returned", "List and discard the messages that a workflow sent, and that their entity then refused",
		a.strict("list WORKFLOW", "List them all with the reason; --json prints them whole, as send --jsonl takes them",
			"peeklock workflow returned list orders --json > returned.jsonl\npeeklock send out --jsonl --file returned.jsonl", func(args []string) error { return a.listReturned(args[0]) }),
		a.destructive(a.strict("discard WORKFLOW SEQUENCE...", "Delete those with these sequence numbers",
			"peeklock workflow returned discard orders $(jq .sequenceNumber returned.jsonl)", a.discardReturned)))
}

func (a *app) listReturned(workflow string) (err error) {
	var (
		page wire.Page
		rows [][]any // and not the messages, whose bodies are whole
	)
	for more := true; more; more = page.Next != 0 {
		if page, err = get[wire.Page](a, "/workflow/returned", params("workflow", workflow, "from", page.Next)); err != nil {
			return err
		}
		for _, m := range page.Messages {
			if !a.json {
				rows = append(rows, []any{m.SequenceNumber, m.EnqueuedAt, cut(m.MessageID), m.Size, cut(m.DeadLetterReason), excerpt(m.DeadLetterDescription)})
			} else if err := a.printJSON(m); err != nil {
				return err
			}
		}
	}
	return table(a, rows, "No returned messages.", "SEQ,ENQUEUED,MESSAGE ID,BYTES,REASON,DESCRIPTION", func(row []any) []any { return row })
}

func (a *app) discardReturned(args []string) error {
	var which wire.Triage
	for _, text := range args[1:] {
		n, err := sequenceNumber(text)
		if err != nil {
			return fmt.Errorf("%.60q is no sequence number: take one from the SEQ column of peeklock workflow returned list", text)
		}
		which.SequenceNumbers = append(which.SequenceNumbers, n)
	}
	if err := a.confirm("delete %s of %s", Quantity(len(which.SequenceNumbers), "returned message"), args[0]); err != nil {
		return err
	}
	done, err := call[wire.Triaged](a, http.MethodPost, "/workflow/returned/discard", params("workflow", args[0]), which)
	if err != nil {
		return err
	}
	return a.say(done, "Discarded %s of %s.", Quantity(len(done.SequenceNumbers), "returned message"), args[0])
}
