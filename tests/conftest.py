import os

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# No framework may upload anything or look for updates.
os.environ.update(
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1",
    LANGSMITH_TRACING="false",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
)
