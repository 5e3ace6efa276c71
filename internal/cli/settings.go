package cli

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/wire"
)

// setting is a flag of create and update, and a line of show.
type setting struct {
	flag  string
	kinds string // the initials of those that have it
	field any    // points to a *string, *int or *bool, which is nil until it is given
	help  string
}

func settingsOf(s *wire.Settings) []setting {
	return []setting{
		{"status", "qts", &s.Status, "the `STATUS`: Active, Disabled, SendDisabled or ReceiveDisabled"},
		{"lock-duration", "qs", &s.LockDuration, "a receiver holds a message for this `DURATION`"},
		{"max-delivery-count", "qs", &s.MaxDeliveryCount, "dead-letter a message after `N` deliveries"},
		{"requires-session", "qs", &s.RequiresSession, "deliver messages by session; fixed once created"},
		{"duplicate-detection", "qt", &s.RequiresDuplicateDetection, "drop a message whose id was seen; fixed once created"},
		{"duplicate-window", "qt", &s.DuplicateDetectionWindow, "remember ids for this `DURATION`"},
		{"ttl", "qts", &s.DefaultTimeToLive, "messages expire after this `DURATION`; 0s for never"},
		{"dead-letter-on-expiration", "qs", &s.DeadLetterOnExpiration, "dead-letter messages that expire"},
		{"dead-letter-on-filter-error", "s", &s.DeadLetterOnFilterError, "dead-letter messages on which a rule fails"},
		{"max-size-mb", "qt", &s.MaxSizeInMegabytes, "hold at most `N` megabytes"},
		{"max-message-size-kb", "qt", &s.MaxMessageSizeInKilobytes, "take messages of at most `N` kilobytes"},
		{"forward-to", "qs", &s.ForwardTo, "pass messages on to the queue or topic `NAME`; '' for none"},
		{"forward-dead-letters-to", "qs", &s.ForwardDeadLetteredMessagesTo, "pass dead letters on to `NAME`; '' for none"},
		{"auto-delete-on-idle", "qts", &s.AutoDeleteOnIdle, "delete it when unused for this `DURATION`; 0s for never"},
		{"partitioning", "qt", &s.EnablePartitioning, "enable partitioning; fixed once created"},
		{"user-metadata", "qts", &s.UserMetadata, "any `TEXT` to keep with it"},
	}
}

func addSettings(flags *pflag.FlagSet, kind manage.Kind, settings *wire.Settings) {
	for _, s := range settingsOf(settings) {
		if strings.Contains(s.kinds, string(kind[:1])) {
			if f := flags.VarPF(s, s.flag, "", s.help); s.Type() == "bool" {
				f.NoOptDefVal = "true"
			}
		}
	}
}

func (s setting) Type() string { return reflect.TypeOf(s.field).Elem().Elem().Name() }

func (s setting) String() string {
	if value := reflect.ValueOf(s.field).Elem(); !value.IsNil() {
		return fmt.Sprint(value.Elem())
	}
	return ""
}

func (s setting) Set(text string) error {
	switch field := s.field.(type) {
	case **string:
		*field = &text
	case **int:
		n, err := strconv.Atoi(text)
		if *field = &n; err != nil {
			return errors.New("use a whole number")
		}
	case **bool:
		b, err := strconv.ParseBool(text)
		if *field = &b; err != nil {
			return errors.New("use true or false")
		}
	}
	return nil
}
