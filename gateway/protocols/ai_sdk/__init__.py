"""The UI message stream of Vercel's AI SDK."""

from gateway.protocols.ai_sdk import request
from gateway.protocols.ai_sdk.decoder import AiSdkDecoder
from gateway.protocols.ai_sdk.encoder import AiSdkEncoder, AiSdkRelay
from gateway.protocols.base import Dialect, Format, post_json
from gateway.protocols.native import DONE

DIALECT = Dialect("ai-sdk", post_json, AiSdkDecoder, write=request.write)
FORMAT = Format(
    "ai-sdk", AiSdkEncoder, AiSdkRelay, DONE, {"x-vercel-ai-ui-message-stream": "v1"}, request.read
)
