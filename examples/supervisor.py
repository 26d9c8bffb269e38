"""A LangGraph supervisor with two agents, one of which asks a person before it searches.

It needs no key and no network: its "web" is the two tables below. From the repository's root:

    pilothouse serve --agent examples/supervisor.py:graph
    pilothouse run "Scrape https://example.com/tides and find its lead developer"

Answer the question in the console's inbox, or with POST /resolve_feedback.
"""

import re

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command

import pilothouse

PAGES = {"https://example.com/tides": "Tides is a library that predicts high water. It is small."}
INDEX = {"tides": "The lead developer of Tides is listed in its AUTHORS file."}


@tool
def scrape(url: str) -> str:
    """The first sentence of a page."""
    return PAGES[url].partition(". ")[0] + "." if url in PAGES else f"There is no page at {url}."


@tool
def search(query: str) -> str:
    """The best hit for a query."""
    return next((hit for word, hit in INDEX.items() if word in query.lower()), "Nothing found.")


def links(state):
    return re.findall(r"https?://\S*\w", state["messages"][0].text)


def supervisor(state):
    """A real one would ask a model who is next."""
    spoken = {message.name for message in state["messages"]}
    if links(state) and "WebScraper" not in spoken:
        return Command(goto="WebScraper")
    return Command(goto=END if "Search" in spoken else "Search")


def web_scraper(state):
    text = "\n".join(scrape.invoke({"url": url}) for url in links(state))
    return {"messages": [AIMessage(text, name="WebScraper")]}


def searcher(state):
    query = state["messages"][-1].text
    try:
        feedback = pilothouse.ask_human_sync(f"Search for {query!r}? Say yes, no, or what instead.")
    except pilothouse.NoAnswer:
        return {"messages": [AIMessage("I was told not to search.", name="Search")]}
    if feedback.lower() not in ("y", "yes"):
        query = feedback
    text = f"I searched for {query!r}. {search.invoke({'query': query})}"
    return {"messages": [AIMessage(text, name="Search")]}


builder = StateGraph(MessagesState)
builder.add_node("supervisor", supervisor)
builder.add_edge(START, "supervisor")
for name, node in ("WebScraper", web_scraper), ("Search", searcher):
    builder.add_node(name, node)
    builder.add_edge(name, "supervisor")
graph = builder.compile(name="supervisor")
