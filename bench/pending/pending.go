// Package pending holds the place of dependencies in go.mod until their users arrive.
package pending

import (
	_ "github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"

	_ "github.com/peeklock/peeklock/internal/pending"
)
