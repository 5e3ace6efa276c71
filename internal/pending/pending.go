// Package pending holds the place of dependencies in go.mod until their users arrive.
package pending

import (
	_ "github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container" // see above
	_ "github.com/google/uuid"                                         // see above
	_ "github.com/santhosh-tekuri/jsonschema/v6"                       // see above
	_ "gocloud.dev/blob/azureblob"                                     // see above
	_ "gocloud.dev/blob/fileblob"                                      // see above
	_ "google.golang.org/grpc"                                         // see above
	_ "google.golang.org/protobuf/types/known/wrapperspb"              // see above
)
