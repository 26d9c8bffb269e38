"""With this in the environment, no framework uploads anything or looks for updates."""

NO_UPLOADS = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}
