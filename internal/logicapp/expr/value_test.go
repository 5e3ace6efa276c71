package expr

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
)

const sample = `{"z":1,"a":1.0,"A":[9007199254740993,1E+20,-0.5,null,true,{},[]],"s":"<\"é\\\n\u0001"}`

func TestStoredValuesKeepOrderAndNumberTypes(t *testing.T) {
	type record struct {
		Any    JSON
		Object *Object
	}
	v := parsed(t, sample)
	data, err := json.Marshal(record{JSON{v}, v.(*Object)})
	var back record
	if err == nil {
		err = json.Unmarshal(data, &back)
	}
	if err != nil || string(Marshal(back.Any.Value)) != sample || string(Marshal(back.Object)) != sample {
		t.Errorf("got %s and %s, %v", Marshal(back.Any.Value), Marshal(back.Object), err)
	}
}

func TestParseRefuses(t *testing.T) {
	for _, text := range []string{"", "[1,]", "[1}", `{"a"}`, `{1:2}`, "1 2", "]", "1e999", strings.Repeat("[", MaxDepth+1) + strings.Repeat("]", MaxDepth+1)} {
		if v, err := Parse([]byte(text)); err == nil {
			t.Errorf("%.20q gave %v", text, v)
		}
	}
}

func TestObjectsPreferTheExactKey(t *testing.T) {
	for _, size := range []int{0, indexFrom - 2, 2 * indexFrom} {
		o := NewObject("Key", 1, "KEY", 2)
		for i := range size {
			o.Set(fmt.Sprint(i), nil)
		}
		c := o.Clone()
		c.Delete("key")
		c.Set("last", true)
		got := Text([]Value{Field(o, "key"), Field(o, "KEY"), Field(o, "last"), Field(c, "Key"), Field(c, "LAST"), Field(c, "key", "deeper")})
		if got != "[1,2,null,2,true,null]" {
			t.Errorf("with %d more keys: %s", size, got)
		}
	}
}

func TestTimesReadBack(t *testing.T) {
	now := (&world{}).Now()
	if got, err := ParseTime(FormatTime(now)); err != nil || !got.Equal(now.Truncate(100*time.Nanosecond)) {
		t.Errorf("got %v, %v", got, err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample))
	f.Fuzz(func(t *testing.T, data []byte) {
		v, err := Parse(data)
		if err != nil {
			return
		}
		if !json.Valid(bytes.TrimPrefix(data, []byte("\uFEFF"))) {
			t.Fatal("it is not JSON")
		}
		if again := parsed(t, string(Marshal(v))); !same(v, again) || !bytes.Equal(Marshal(v), Marshal(again)) {
			t.Fatalf("%s became %s", Marshal(v), Marshal(again))
		}
	})
}
