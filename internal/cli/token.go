package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/wire"
)

type token struct {
	Token     string    `json:"token"`
	ExpiresAt time.Time `json:"expiresAt"`
}

func (a *app) token() *cobra.Command {
	var scope, lifetime string
	cmd := a.command("token", "Print a token for the Authorization header, without asking the server",
		`curl -H "Authorization: $(peeklock token)" localhost:5300/metrics`+"\npeeklock token --scope orders --lifetime 30d",
		func([]string) error {
			if err := a.refuseEmpty("scope"); err != nil {
				return err
			} else if auth.PathOf("host/"+scope) != scope { // the server would read another path, and perhaps a wider one
				return fmt.Errorf("--scope is %.300q: write an entity's path, in single quotes if it has a $", scope)
			}
			life, err := wire.ParseDuration(lifetime)
			if err != nil || life < time.Second {
				return fmt.Errorf("--lifetime is %.60q: write a duration of a second or more, such as 15m or 365d", lifetime)
			}
			expires := clockx.Real().Now().Add(life).Truncate(time.Second).UTC()
			made := token{a.api.Token(scope, expires), expires}
			return a.say(made, "%s", made.Token)
		})
	cmd.Flags().StringVar(&scope, "scope", "", "cover only this `PATH` and all below it (default: the namespace)")
	cmd.Flags().StringVar(&lifetime, "lifetime", "1h", "it expires after this `DURATION`")
	return cmd
}
