"""Koten's own client, as a peer: signed in, with durable sessions, and showing its model the rows."""

from zeus_client import ClientSettings, DataTarget, RuntimeConfig, ZeusRuntime
from zeus_client.adapters.llm_openai_compatible.client import OpenAICompatibleLlmClient
from zeus_client.adapters.secrets_env.store import EnvSecretStore
from zeus_client.adapters.zeus_http.verbs import HttpxZeusPort
from zeus_client.config.models import LlmProviderConfig, LoggingPolicy, ZeusEndpointConfig


def koten_client(url, model_url, folder, *, bucket, auth, username, password, token):
    """An async context manager. It keeps its catalogs in `folder`."""
    secrets = EnvSecretStore({"PASSWORD": password, "TOKEN": token, "KEY": "unused"})
    config = RuntimeConfig(
        zeus=ZeusEndpointConfig(url, auth, username, "PASSWORD", "TOKEN"),
        llm=LlmProviderConfig("scripted", model_url, "scripted", "KEY"),
        target=DataTarget(bucket, "_default", "_default"),
        settings=ClientSettings(ai_process_result=True, durable_sessions=True),
        logging=LoggingPolicy(level="error"),
        chat_requests_dir=str(folder),
    )
    zeus, llm = HttpxZeusPort(config.zeus, secrets), OpenAICompatibleLlmClient(config.llm, secrets)
    return ZeusRuntime(config, zeus=zeus, llm=llm, secrets=secrets)
