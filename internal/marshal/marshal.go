// Package marshal takes commands and their replies from one node to another.
//
// The form is Protocol Buffers' wire format, without a schema: a struct is its
// fields that are not zero, each tagged with a hash of its name. A reader skips
// the tags that it does not know, so nodes of neighbouring releases can talk as
// long as no command or field is renamed or given another kind of type. A new
// field must mean, when it is zero, what the release before it did.
//
// All functions are safe for concurrent use. What is read keeps the bytes that
// it was read from, and an actor may write to them: do not use them again.
package marshal

import (
	"errors"
	"fmt"
	"reflect"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/peeklock/peeklock/internal/command"
)

// ErrUnknownCommand is wrapped by the error for a command that this release does not have.
var ErrUnknownCommand = errors.New("unknown command")

var commands = []command.Command{
	(*command.Send)(nil), (*command.SendEach)(nil), (*command.CancelScheduled)(nil),
	(*command.Receive)(nil), (*command.ReceiveDeferred)(nil), (*command.Attach)(nil), (*command.Credit)(nil),
	(*command.PutBack)(nil), (*command.Peek)(nil), (*command.Settle)(nil), (*command.RenewLock)(nil),
	(*command.AcceptSession)(nil), (*command.AcceptNextSession)(nil), (*command.RenewSessionLock)(nil),
	(*command.GetSessionState)(nil), (*command.SetSessionState)(nil), (*command.CloseSession)(nil),
	(*command.Stats)(nil), (*command.DeleteMessages)(nil), (*command.ListSessions)(nil),
	(*command.Transact)(nil), (*command.Reserve)(nil), (*command.Arrive)(nil),

	(*command.Append)(nil), (*command.Follow)(nil), (*command.SurveyHub)(nil), (*command.UpdateHub)(nil),

	(*command.Browse)(nil), (*command.BrowseSessions)(nil), (*command.Examine)(nil), (*command.Track)(nil),
	(*command.Replay)(nil), (*command.Discard)(nil), (*command.Purge)(nil), (*command.Reset)(nil), (*command.SetNote)(nil),

	(*command.Update)(nil), (*command.Survey)(nil), (*command.CreateSubscription)(nil),
	(*command.DeleteSubscription)(nil), (*command.ChangeRules)(nil), (*command.ListRules)(nil),
}

type kind struct {
	typ reflect.Type
	coder
}

var (
	replyCoder = coderOf(reflect.TypeFor[command.Reply]())
	kinds      = func() map[string]kind {
		byName := map[string]kind{}
		for _, cmd := range commands {
			t := reflect.TypeOf(cmd).Elem()
			byName[t.Name()] = kind{t, coderOf(t)}
		}
		return byName
	}()
)

// AppendCommand appends a command. A property of a type that no message can hold
// fails it with a broker.FieldError.
func AppendCommand(dst []byte, cmd command.Command) ([]byte, error) {
	v := reflect.ValueOf(cmd)
	if v.Kind() != reflect.Pointer || v.IsNil() {
		return nil, fmt.Errorf("%w: a %T is no pointer to one", ErrUnknownCommand, cmd)
	}
	t := v.Type().Elem()
	k := kinds[t.Name()]
	if k.typ != t {
		return nil, fmt.Errorf("%w %s: add it to the list in package marshal", ErrUnknownCommand, t)
	}
	dst, err := k.write(protowire.AppendString(dst, t.Name()), v.Elem())
	if err != nil {
		return nil, fmt.Errorf("%s cannot go to another node: %w", t.Name(), err)
	}
	return dst, nil
}

// ReadCommand reads all of b as one command.
func ReadCommand(b []byte) (command.Command, error) {
	name, b, err := cutBytes(b)
	if err != nil {
		return nil, fmt.Errorf("a command cannot be read: %w", err)
	}
	k, known := kinds[string(name)]
	if !known {
		return nil, fmt.Errorf("%w %.64q: the node that sent it runs a newer release, so upgrade this one", ErrUnknownCommand, name)
	}
	v := reflect.New(k.typ)
	if err := readAll(k.coder, b, v.Elem()); err != nil {
		return nil, fmt.Errorf("a %s command cannot be read: %w", name, err)
	}
	return v.Interface().(command.Command), nil
}

// AppendReply appends a reply, whose step must have filled in its blobs.
func AppendReply(dst []byte, r *command.Reply) ([]byte, error) {
	if r == nil {
		return nil, errors.New("a nil reply cannot go to another node")
	}
	dst, err := replyCoder.write(dst, reflect.ValueOf(r).Elem())
	if err != nil {
		return nil, fmt.Errorf("a reply cannot go to another node: %w", err)
	}
	return dst, nil
}

// ReadReply reads all of b as one reply.
func ReadReply(b []byte) (*command.Reply, error) {
	r := new(command.Reply)
	if err := readAll(replyCoder, b, reflect.ValueOf(r).Elem()); err != nil {
		return nil, fmt.Errorf("a reply cannot be read: %w", err)
	}
	return r, nil
}

func readAll(c coder, b []byte, v reflect.Value) error {
	room := roomFor(b)
	rest, err := c.read(b, v, &room)
	if err == nil && len(rest) > 0 {
		return fmt.Errorf("%d bytes follow its end", len(rest))
	}
	return err
}
