#!/usr/bin/env bash
# Regenerates internal/taskhub/pb from its .proto. It needs only Go: the compiler
# is a library, built in a module of its own so that ours does not depend on it.
set -euo pipefail
cd "$(dirname "$0")/.."
protocompile=v0.14.1
protobuf=$(go list -m -f '{{.Version}}' google.golang.org/protobuf)
tool=$(mktemp -d)
trap 'rm -r "$tool"' EXIT

cat >"$tool/main.go" <<'GO'
package main

import (
	"context"
	"log"
	"os"

	"github.com/bufbuild/protocompile"
	gengo "google.golang.org/protobuf/cmd/protoc-gen-go/internal_gengo"
	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/pluginpb"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func main() {
	compiler := protocompile.Compiler{
		Resolver:       protocompile.WithStandardImports(&protocompile.SourceResolver{}),
		SourceInfoMode: protocompile.SourceInfoStandard,
	}
	file := must(compiler.Compile(context.Background(), os.Args[1]))[0]
	request := &pluginpb.CodeGeneratorRequest{FileToGenerate: os.Args[1:], Parameter: new("paths=source_relative")}
	for i := range file.Imports().Len() {
		request.ProtoFile = append(request.ProtoFile, protodesc.ToFileDescriptorProto(file.Imports().Get(i)))
	}
	request.ProtoFile = append(request.ProtoFile, protodesc.ToFileDescriptorProto(file))
	plugin := must(protogen.Options{}.New(request))
	gengo.GenerateFile(plugin, plugin.FilesByPath[os.Args[1]])
	out := plugin.Response().File[0]
	must(0, os.WriteFile(out.GetName(), []byte(out.GetContent()), 0o644))
}
GO
cat >"$tool/go.mod" <<MOD
module generate

go $(go list -m -f '{{.GoVersion}}')

require (
	github.com/bufbuild/protocompile $protocompile
	google.golang.org/protobuf $protobuf
)
MOD
go build -C "$tool" -mod=mod -o generate .
"$tool/generate" internal/taskhub/pb/taskhub.proto
