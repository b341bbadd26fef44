package codec

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// shapeOf hashes a description of the type. The description is part of the
// stored format: changing a word of it turns every stored entry into a miss.
func shapeOf(p *plan, codec, version string) uint64 {
	d := describer{custom: codec != "default", plans: map[*plan]int{}, messages: map[protoreflect.FullName]int{}}
	d.printf("%q %q ", codec, version)
	d.value(p)
	return xxh3.Hash(d.text)
}

// describer numbers what it has described, and refers back by that number.
type describer struct {
	text     []byte
	custom   bool
	plans    map[*plan]int
	messages map[protoreflect.FullName]int
}

func (d *describer) printf(format string, args ...any) {
	d.text = fmt.Appendf(d.text, format, args...)
}

// standardPackages have types whose fields vary with the Go release and the
// platform while what a custom codec makes of them does not.
var standardPackages = []string{"math/big", "net/netip", "net/url", "regexp", "sync", "sync/atomic", "time"}

func (d *describer) value(p *plan) {
	if p.kind == reflect.Struct || p.kind == kindLock || p.open && p.typ.Name() != "" {
		if n, ok := d.plans[p]; ok {
			d.printf("#%d", n)
			return
		}
		d.plans[p] = len(d.plans)
	}
	switch p.kind {
	case kindTime:
		d.printf("time")
	case kindBigInt:
		d.printf("bigint")
	case kindHandle:
		d.printf("handle")
	case kindLocation:
		d.printf("location")
	case kindEnum:
		d.printf("enum ")
	case reflect.Struct, kindLock:
		d.structure(p)
	case reflect.Array:
		d.printf("[%d]", p.length)
	case reflect.Map:
		d.printf("map[")
		d.value(p.key)
		d.printf("]")
	case reflect.Slice:
		d.printf("[]")
	case reflect.Pointer:
		d.printf("*")
	default:
		d.printf("%v", p.kind)
	}
	if p.elem != nil {
		d.value(p.elem)
	}
}

func (d *describer) structure(p *plan) {
	if p.isMessage() {
		d.message(descriptorOf(p.typ))
		for _, q := range p.family() {
			for _, f := range q.dropped {
				d.printf("without %s.%s;", bareName(q.typ), f.name)
			}
		}
		return
	}
	if p.opaque {
		d.printf("%s ", p.methods.name)
	}
	switch {
	case p.opaque && p.standard != nil:
		d.printf("%s.%s", p.standard.PkgPath(), p.standard.Name())
		return
	case p.opaque:
		d.printf("checked ")
	case d.custom && !p.drops && slices.Contains(standardPackages, p.typ.PkgPath()):
		d.printf("%s.%s", p.typ.PkgPath(), bareName(p.typ))
		return
	}
	d.printf("{")
	for _, f := range p.fields {
		d.printf("%s ", f.name)
		if d.custom { // any tag may steer a codec that we do not know
			d.printf("%q ", f.tag)
		}
		d.value(f.plan)
		d.printf(";")
	}
	d.printf("}")
}

func (d *describer) message(m protoreflect.MessageDescriptor) {
	if n, ok := d.messages[m.FullName()]; ok {
		d.printf("message#%d", n)
		return
	}
	d.messages[m.FullName()] = len(d.messages)
	d.printf("message{")
	for i := range m.Fields().Len() {
		f := m.Fields().Get(i)
		d.printf("%d %s %d %d %t ", f.Number(), f.Name(), f.Cardinality(), f.Kind(), f.HasPresence())
		if oneof := f.ContainingOneof(); oneof != nil {
			d.printf("oneof %s ", oneof.Name())
		}
		if f.Message() != nil {
			d.message(f.Message())
		}
		if f.Enum() != nil {
			for j := range f.Enum().Values().Len() {
				v := f.Enum().Values().Get(j)
				d.printf("%s=%d,", v.Name(), v.Number())
			}
		}
		d.printf(";")
	}
	d.printf("}")
}

// bareName is the name of t without package or type arguments.
func bareName(t reflect.Type) string {
	name, _, _ := strings.Cut(t.Name(), "[")
	return name
}
