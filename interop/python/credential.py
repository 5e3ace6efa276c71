"""Token credentials that give one token, in place of an identity provider's."""

import time
from typing import Any

from azure.core.credentials import AccessToken


class Credential:
    def __init__(self, token: str) -> None:
        self._token = token

    def get_token(self, *scopes: str, **options: Any) -> AccessToken:
        return AccessToken(self._token, int(time.time()) + 3600)


class AsyncCredential:
    def __init__(self, token: str) -> None:
        self._credential = Credential(token)

    async def get_token(self, *scopes: str, **options: Any) -> AccessToken:
        return self._credential.get_token(*scopes, **options)
