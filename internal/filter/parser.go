package filter

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// parser is a recursive descent with one method for each level of precedence.
type parser struct {
	lexer
	parameters map[string]value
	depth      int
	trace      *trace // nil unless the filter is to explain itself
}

// phrase is a parsed piece of text. A "(" may open a condition or a value, so
// both are parsed alike, and whoever uses a phrase checks which it is.
type phrase struct {
	node        node
	at          int
	isCondition bool
}

// parse reads all of an expression with one of the grammar's two start rules.
func parse[T any](field string, sql *SQL, start func(*parser) T) (result T, err error) {
	if n := utf8.RuneCountInString(sql.Expression); n > maxExpression {
		return result, &Error{field, maxExpression + 1, fmt.Sprintf("the text has %d characters: shorten it to %d, or split it into several rules", n, maxExpression)}
	}
	p := &parser{lexer: lexer{field: field, text: []rune(sql.Expression)}}
	if p.parameters, err = compileParameters(field+".Parameters", sql.Parameters); err != nil {
		return result, err
	}
	p.next()
	result = start(p)
	return result, p.err
}

func (p *parser) filter() node {
	whole := p.or()
	if p.token.kind != tokenEnd {
		p.expected("an operator or the end of the filter")
	}
	return p.condition(whole)
}

func (p *parser) action() (statements []statement) {
	for {
		if len(statements) == maxStatements {
			p.fail(p.token.at, fmt.Sprintf("an action has at most %d statements: remove some", maxStatements))
		}
		statements = append(statements, p.statement())
		if p.accept(",") {
			continue
		}
		if p.accept(";"); p.token.kind == tokenEnd {
			return statements
		}
	}
}

func (p *parser) statement() statement {
	remove := p.accept("REMOVE")
	if !remove && !p.accept("SET") {
		p.expected("SET or REMOVE")
	}
	name := p.name()
	target := p.property(name)
	system, isSystem := target.(*systemProperty)
	switch {
	case isSystem && system.write == nil:
		p.fail(name.at, fmt.Sprintf("an action cannot change sys.%s: it can set %s", system.name, systemNames(true)))
	case isSystem && remove:
		p.fail(name.at, fmt.Sprintf("REMOVE is for application properties: write SET sys.%s = NULL", system.name))
	}
	if remove {
		return statement{target: target}
	}
	p.expect("=")
	return statement{target, p.value(p.sum())}
}

func (p *parser) or() phrase  { return p.logic("OR", true, p.and) }
func (p *parser) and() phrase { return p.logic("AND", false, p.not) }

func (p *parser) logic(keyword string, decisive bool, operand func() phrase) phrase {
	left := operand()
	if !p.token.is(keyword) {
		return left
	}
	for p.accept(keyword) {
		a, b := p.condition(left), p.condition(operand())
		left.node = folded(&logic{decisive, a, b}, a, b)
	}
	return p.traced(left)
}

func (p *parser) not() phrase {
	at := p.token.at
	if p.accept("NOT") {
		return p.traced(phrase{negated(true, p.condition(p.nested(p.not))), at, true})
	}
	return p.traced(p.test())
}

func (p *parser) test() phrase {
	at := p.token.at
	if p.accept("EXISTS") {
		p.expect("(")
		test := exists{p.reference(p.nested(p.sum), "EXISTS")}
		p.expect(")")
		return phrase{test, at, true}
	}
	left := p.sum()
	if op, ok := comparators[p.token.text]; ok && p.token.kind == tokenSymbol {
		p.next()
		a, b := p.value(left), p.value(p.sum())
		return phrase{folded(&comparison{op, a, b}, a, b), at, true}
	}
	if p.accept("IS") {
		not := p.accept("NOT")
		p.expect("NULL")
		return phrase{negated(not, isNull{p.reference(left, "IS NULL")}), at, true}
	}
	switch not := p.accept("NOT"); {
	case p.accept("IN"):
		return phrase{negated(not, p.in(p.value(left))), at, true}
	case p.accept("LIKE"):
		return phrase{negated(not, p.like(p.value(left))), at, true}
	case not:
		p.expected("IN or LIKE")
	}
	return left
}

func (p *parser) in(left node) node {
	p.expect("(")
	items := []node{p.value(p.sum())}
	for p.accept(",") {
		items = append(items, p.value(p.sum()))
	}
	p.expect(")")
	return &in{left, items}
}

// like refuses now what is already known to be wrong with a pattern.
func (p *parser) like(left node) node {
	at := p.token.at
	n := &like{text: left, pattern: p.value(p.sum())}
	if p.accept("ESCAPE") {
		n.escape = p.value(p.sum())
	}
	if isConstant(n.pattern) && (n.escape == nil || isConstant(n.escape)) {
		var err error
		if n.fixed, err = n.compile(nil); err != nil {
			p.fail(at, err.Error())
		}
	}
	return n
}

func (p *parser) sum() phrase     { return p.arithmetic(p.product, "+", "-") }
func (p *parser) product() phrase { return p.arithmetic(p.unary, "*", "/", "%") }

func (p *parser) arithmetic(operand func() phrase, operators ...string) phrase {
	left := operand()
	for slices.ContainsFunc(operators, p.token.is) {
		op := p.next().text[0]
		a, b := p.value(left), p.value(operand())
		left.node = folded(&arithmetic{op, a, b}, a, b)
	}
	return left
}

func (p *parser) unary() phrase {
	if !p.token.is("+") && !p.token.is("-") {
		return p.primary()
	}
	op := p.next()
	if p.token.kind == tokenNumber { // one literal, or the least long could not be written
		return phrase{node: p.number(op.text+p.next().text, op.at), at: op.at}
	}
	operand := p.value(p.nested(p.unary))
	return phrase{node: folded(&sign{op.text[0], operand}, operand), at: op.at}
}

func (p *parser) primary() phrase {
	t := p.token
	var n node = &constant{}
	switch {
	case p.accept("("):
		inner := p.nested(p.or)
		p.expect(")")
		return phrase{inner.node, t.at, inner.isCondition}
	case p.accept("NULL"):
	case p.accept("TRUE"), p.accept("FALSE"):
		n = &constant{boolean(t.is("TRUE"))}
	case t.kind == tokenString:
		n = &constant{text(p.next().text)}
	case t.kind == tokenNumber:
		n = p.number(p.next().text, t.at)
	case t.kind == tokenParameter:
		v, ok := p.parameters[fold(p.next().text)]
		if n = (&constant{v}); !ok {
			p.fail(t.at, fmt.Sprintf("%v has no value: add it to the parameters", t))
		}
	case t.kind == tokenName:
		if p.next(); p.accept("(") {
			n = p.call(t)
		} else {
			n = p.property(t)
		}
		p.mention(t.at, n)
	case t.kind == tokenKeyword:
		p.fail(t.at, fmt.Sprintf("expected a value, found the keyword %v: write [%s] for a property of that name", t, t.text))
	default:
		p.expected("a value or a property name")
	}
	return phrase{node: n, at: t.at}
}

func (p *parser) number(literal string, at int) node {
	if strings.ContainsAny(literal, ".eE") {
		f, err := strconv.ParseFloat(literal, 64)
		if err != nil {
			p.fail(at, literal+" is too large for a double: use a smaller number")
		}
		return &constant{value{kind: kindDouble, float: f}}
	}
	n, err := strconv.ParseInt(literal, 10, 64)
	if err != nil {
		p.fail(at, literal+" does not fit a 64-bit integer: add .0 to make it a double")
	}
	return &constant{signed(kindLong, n)}
}

// call parses what follows a function's name and its "(".
func (p *parser) call(name token) (n node) {
	switch fold(name.text) {
	case "NEWID":
		n = newID{}
	case "PROPERTY", "P":
		n = &userProperty{p.value(p.nested(p.sum))}
	default:
		p.fail(name.at, fmt.Sprintf("there is no function %v: use newid, property or p", name))
		return &constant{}
	}
	p.expect(")")
	return n
}

// property parses what follows a name, which may turn out to be a scope.
func (p *parser) property(first token) reference {
	name := first
	if p.accept(".") {
		name = p.name()
		switch fold(first.text) {
		case "USER":
		case "SYS":
			if system := findSystemProperty(name.text); system != nil {
				return system
			}
			p.fail(name.at, fmt.Sprintf("there is no system property %v: use one of %s", name, systemNames(false)))
		default:
			p.fail(first.at, fmt.Sprintf("there is no scope %v: use sys or user, or put a name with a dot in [brackets]", first))
		}
	}
	return &userProperty{&constant{text(name.text)}}
}

func (p *parser) name() token {
	if p.token.kind != tokenName {
		p.expected("a property name, in [brackets] if it is a keyword")
	}
	return p.next()
}

// nested parses one level further down.
func (p *parser) nested(rule func() phrase) phrase {
	if p.depth++; p.depth > maxNesting {
		p.fail(p.token.at, fmt.Sprintf("the expression nests more than %d deep: flatten it", maxNesting))
	}
	inner := rule()
	p.depth--
	return inner
}

func (p *parser) condition(ph phrase) node {
	if !ph.isCondition {
		p.fail(ph.at, "expected a condition, found a value: compare it, as in urgent = TRUE")
	}
	return ph.node
}

func (p *parser) value(ph phrase) node {
	if ph.isCondition {
		p.fail(ph.at, "expected a value, found a condition: join conditions with AND or OR")
	}
	return ph.node
}

func (p *parser) reference(ph phrase, operator string) reference {
	ref, ok := ph.node.(reference)
	if !ok {
		p.fail(ph.at, operator+" tests a property: give it a property name")
	}
	return ref
}

func (p *parser) accept(text string) bool {
	found := p.token.is(text)
	if found {
		p.next()
	}
	return found
}

func (p *parser) expect(text string) {
	if !p.accept(text) {
		p.expected(strconv.Quote(text))
	}
}

func (p *parser) expected(what string) {
	p.fail(p.token.at, fmt.Sprintf("expected %s, found %v", what, p.token))
}

// folded gives n's result in its place if all its operands are constants. An
// operation that fails is kept, to fail when a message reaches it.
func folded(n node, operands ...node) node {
	for _, operand := range operands {
		if !isConstant(operand) {
			return n
		}
	}
	v, err := n.eval(nil)
	if err != nil {
		return n
	}
	return &constant{v}
}

func isConstant(n node) bool {
	_, ok := n.(*constant)
	return ok
}

func negated(negate bool, condition node) node {
	if !negate {
		return condition
	}
	return folded(not{condition}, condition)
}
